#pragma once

#include "ir/graph.hpp"
#include "ops/activation.hpp"

namespace opfit::transforms {

using ValueRange = ops::Bounds<int64_t>;

// Bounds an int32 node's result, as if it could not overflow, from the constants and indices that feed it. Empty for an
// operator that the analysis does not handle.
std::optional<ValueRange> true_range(const Node& node);

// Bounds the whole numbers in a tensor. Where nothing is known, the range is that of int32.
ValueRange range_of(const Tensor* x);

bool fits_int32(ValueRange range);

}  // namespace opfit::transforms
