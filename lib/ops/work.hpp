#pragma once

#include "ir/graph.hpp"

namespace opfit::ops {

// The multiply-accumulates of a convolution, matrix product or LSTM, by its stored shapes; 0 for other operators.
double macs_of(const Node& node);

// Work is an estimate of run time that is the same on every machine. Its unit is one multiply-accumulate in a vector
// kernel.
inline constexpr double work_per_visit = 32;  // of an element, to read or write it
inline constexpr double work_per_step = 4096;
inline constexpr double default_work_limit = 1e14;  // about an hour

// The work of one run of the graph, estimated from its stored shapes where they are consistent. Repetition by loops and
// windows is counted once.
double stored_work(const Graph& graph);

}  // namespace opfit::ops
