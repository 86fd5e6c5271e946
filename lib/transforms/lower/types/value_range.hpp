#pragma once

#include "ir/graph.hpp"
#include "ops/activation.hpp"

namespace opfit::transforms {

using ValueRange = ops::Bounds<int64_t>;

// Bounds on what an int32 node's result would be without overflow, from the constants and indices that lead to it.
// Nothing for an operator whose result is not followed.
std::optional<ValueRange> true_range(const Node& node);

bool fits_int32(ValueRange range);

}  // namespace opfit::transforms
