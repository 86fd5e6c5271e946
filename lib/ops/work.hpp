#pragma once

#include "ir/graph.hpp"

namespace opfit::ops {

// The multiply-accumulates of a convolution, matrix product or LSTM, by its stored shapes; 0 for other operators.
double macs_of(const Node& node);

}  // namespace opfit::ops
