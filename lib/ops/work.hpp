#pragma once

#include "ir/graph.hpp"

namespace opfit::ops {

// Of one run of a node, by its stored shapes. In doubles, since nothing need have checked that those make sense.
struct Cost {
  double macs = 0;      // multiply-accumulates
  double elements = 0;  // read and written
};
Cost cost_of(const Node& node);

// For Definition::macs. The size of an omitted input is 0.
double size_of_axes(const Tensor* tensor, int first = 0, int last = INT32_MAX);
double macs_of_layer(const Node& node);
double macs_of_transposed_layer(const Node& node);

// Work is an estimate of run time that is the same on every machine. Its unit is one multiply-accumulate in a vector
// kernel.
inline constexpr double work_per_visit = 32;  // of an element, to read or write it
inline constexpr double work_per_step = 4096;
inline constexpr double default_work_limit = 1e14;  // about an hour

// The work of one run of the graph, estimated from its stored shapes where they are consistent. Repetition by loops and
// windows is counted once.
double stored_work(const Graph& graph);

}  // namespace opfit::ops
