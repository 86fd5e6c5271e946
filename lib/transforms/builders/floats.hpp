#pragma once

#include "rewrite/builder.hpp"

// Helpers for lowerings to float ADD, MUL, SLICE and CONCATENATION.
namespace opfit::transforms {

// Throws, which declines the pattern, unless every operand of the node has a known, non-empty shape.
void require_static_operands(const Node& node);
// Also requires the node's first input and its output to be float32.
void require_static_floats(const Node& node);

// The fused form of RELU, RELU6 or RELU_N1_TO_1.
inline Activation activation_of(Op op) {
  return op == Op::RELU ? Activation::RELU : op == Op::RELU6 ? Activation::RELU6 : Activation::RELU_N1_TO_1;
}

// Dequantises, unless `x` is float32 already.
Tensor* as_float(Builder& b, Tensor* x);
Tensor* times(Builder& b, Tensor* x, float factor);
Tensor* plus(Builder& b, Tensor* x, double offset);

// Slices or repeats `x` along each axis until it has `shape`. If only axes of size 1 grow, this is broadcasting.
Tensor* repeated_to(Builder& b, Tensor* x, const Shape& shape);

// Zeros computed from `x`, which must be finite. For backends that do not accept a constant there.
Tensor* zeros_from(Builder& b, Tensor* x, const Shape& shape);

// Broadcasts `x` to `shape` with TILE.
Tensor* tiled_to(Builder& b, Tensor* x, const Shape& shape);

}  // namespace opfit::transforms
