#pragma once

#include "ops/layout/slicing.hpp"
#include "transforms/engine.hpp"

// Pieces of the patterns that move elements with RESHAPE, SLICE and CONCATENATION alone. Shapes must be static. None
// of them raises a tensor's rank above 4.
namespace opfit::transforms {

// An Error unless the node's operands and results are static, and its data and used results have elements.
void require_fixed_layout(const Node& node, const Tensor* data);

// The contents of an operand. An Error unless it is constant; `role` is a plural such as "the strides".
Integers constant_integers(const Tensor* operand, std::string_view role);

// The elements of `x` in a range of one axis, or of each.
Tensor* take_range(Builder& b, Tensor* x, int axis, const ops::AxisRange& range);
Tensor* take_ranges(Builder& b, Tensor* x, const std::vector<ops::AxisRange>& ranges);

// The elements at these places of an axis, in few copies. Places that are too scattered are an Error.
Tensor* take_places(Builder& b, Tensor* x, int axis, const Integers& places);

// `count` copies of `x`, one after the other along an axis.
Tensor* tiled(Builder& b, Tensor* x, int axis, Dim count);

// Whether the codes of `x` survive a way through float32: every step, and every product of two, is a normal number.
bool has_moderate_scale(const Tensor* x);

// The stored values of `x`, with the shape and quantisation of `output`. Operators that move elements do not
// requantise.
Tensor* stored_as(Builder& b, Tensor* x, const Tensor* output);

// The most parts from which one axis is put together. Beyond that, the operator is faster on the host.
inline constexpr Dim most_parts = 64;

}  // namespace opfit::transforms
