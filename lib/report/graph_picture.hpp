#pragma once

#include <string>
#include <vector>

#include "report/layers.hpp"

namespace opfit {

// The graph beside a table with a row for each operator. A large one is folded into blocks. `id` is unique in the page.
std::string graph_picture(const std::vector<ListedOperator>& operators, const std::string& id);

}  // namespace opfit
