#pragma once

#include "ir/model.hpp"

// Inputs such as token ids, which are positions in a table.
namespace opfit {

// For each input of the subgraph: the length of the shortest table that it indexes, directly or after being moved,
// cast or clamped.
std::vector<std::optional<Dim>> index_bounds(const Model& model, const Graph& graph);

// The rows in which the two models' constant tables may differ: those that do where the tables can be compared, and
// otherwise all.
std::vector<int64_t> rows_to_visit(const Model& expected, const Model& found);

}  // namespace opfit
