#pragma once

#include "ops/layout/slicing.hpp"
#include "rewrite/builder.hpp"

// Helpers for patterns that move elements using only RESHAPE, SLICE and CONCATENATION. Shapes must be static. No helper
// raises a tensor's rank above 4.
namespace opfit::transforms {

// Throws unless the node's operands and results are static, and `data` and the used results are non-empty.
void require_fixed_layout(const Node& node, const Tensor* data);

// The values of a constant operand. Throws if it is not constant; `role` is a plural such as "the strides".
Integers constant_integers(const Tensor* operand, std::string_view role);

// What a SLICE or STRIDED_SLICE selects. Throws unless its parameters are constant.
ops::Slicing slicing_of(const Node& node);

// The elements of `x` in a range of one axis, or of each.
Tensor* take_range(Builder& b, Tensor* x, int axis, const ops::AxisRange& range);
Tensor* take_ranges(Builder& b, Tensor* x, const std::vector<ops::AxisRange>& ranges);

// Gathers these indices along an axis, using few copies. Throws if they are too scattered.
Tensor* take_indices(Builder& b, Tensor* x, int axis, const Integers& places);

// `count` copies of `x`, one after the other along an axis.
Tensor* tiled(Builder& b, Tensor* x, int axis, Dim count);

// Whether the quantised values of `x` survive a round trip through float32: every multiple of the scale, and every
// product of two, is a normal number.
bool has_moderate_scale(const Tensor* x);

// The stored values of `x`, with the shape and quantisation of `output`. Operators that move elements do not
// requantise.
Tensor* stored_as(Builder& b, Tensor* x, const Tensor* output);

// The most parts to concatenate along one axis. With more, the original operator is faster on the CPU.
inline constexpr Dim max_parts = 64;

// The longest axis that an NPU's 16-bit counters can hold.
inline constexpr Dim max_npu_axis = 65535;

// The largest size, up to `limit`, of equal blocks that make up `count`.
inline Dim largest_divisor(Dim count, Dim limit) {
  while (count % limit != 0) --limit;
  return limit;
}

// Reshapes the tensor that `x` was reshaped from, if any: `max_npu_axis` limits the input of a RESHAPE too.
Tensor* reshaped_from_source(Builder& b, Tensor* x, const Shape& shape);

// Whether every input after the first is a constant.
bool are_parameters_constant(const Node& node);

}  // namespace opfit::transforms
