#pragma once

#include "ir/graph.hpp"

namespace opfit::format {

// Sorts nodes topologically, otherwise keeping the order of their Origins. Stateful nodes keep their relative order.
// Throws on a cycle.
void sort_nodes(Graph& graph);

}  // namespace opfit::format
