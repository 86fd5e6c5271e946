#pragma once

#include "ir/graph.hpp"

namespace opfit::rewrite {

// The node's outputs, if they can be computed now and would not make the file much larger than its inputs do.
std::optional<std::vector<Array>> try_fold(const Node& node);

}  // namespace opfit::rewrite
