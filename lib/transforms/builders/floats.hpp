#pragma once

#include "transforms/engine.hpp"

// Pieces for lowerings into float ADD, MUL, SLICE and CONCATENATION.
namespace opfit::transforms {

// These are an Error, which declines the pattern, unless all the node's operands have known shapes and some elements.
void require_static_operands(const Node& node);
// Its first input and its output must be float32 as well.
void require_static_floats(const Node& node);

// Dequantises, unless `x` is float32 already.
Tensor* as_float(Builder& b, Tensor* x);
Tensor* times(Builder& b, Tensor* x, float factor);
Tensor* plus(Builder& b, Tensor* x, double offset);

// Cuts or repeats `x` along each axis until it has the shape. Where only ones grow, that is broadcasting.
Tensor* repeated_to(Builder& b, Tensor* x, const Shape& shape);

// Zeros that are computed from the finite `x`, for backends that take no constant in their place.
Tensor* zeros_from(Builder& b, Tensor* x, const Shape& shape);

}  // namespace opfit::transforms
