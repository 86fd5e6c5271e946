#pragma once

#include "memory/graph_schedule.hpp"

namespace opfit::memory {

// The positions of the graph's nodes, in an order that keeps few bytes live. Nodes with effects, and those that read a
// variable, keep their order. A node moves at most 128 places ahead, so the time is linear in the nodes.
std::vector<size_t> frugal_order(const Graph& graph, const ArenaRules& rules);

// Puts the nodes in such an order.
void reorder(Graph& graph, const std::vector<size_t>& order);

}  // namespace opfit::memory
