#pragma once

#include "ir/graph.hpp"

// The metadata entry `model_control_dependencies`. LiteRT reorders operators when it partitions a graph for a delegate.
// If this entry is present, only its edges and the data flow hold them back, even if they have side effects.
namespace opfit::transforms {

// In each pair of positions, the first operator must run before the second.
using ControlEdges = std::vector<std::pair<size_t, size_t>>;

// The edges of each subgraph. Empty if the entry is malformed, or of an unknown version.
std::optional<std::vector<ControlEdges>> parse_control_dependencies(const Bytes& entry);
Bytes serialize_control_dependencies(const std::vector<ControlEdges>& subgraphs);

// Takes edges between the operators as they were read, and gives edges between the graph's present ones. All of those
// point forwards, so they form no cycle.
ControlEdges renumbered_edges(ControlEdges edges, const Graph& graph);

}  // namespace opfit::transforms
