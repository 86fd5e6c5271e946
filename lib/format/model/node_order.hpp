#pragma once

#include "ir/graph.hpp"

namespace opfit::format {

// Puts producers first, and otherwise keeps the order, which each node's Origin gives. Nodes with state never pass each
// other. A cycle is an Error.
void sort_nodes(Graph& graph);

}  // namespace opfit::format
