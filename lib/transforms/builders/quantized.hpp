#pragma once

#include "transforms/engine.hpp"

// Pieces for the lowerings of operators on 8-bit values.
namespace opfit::transforms {

// Whether `x` is int8 or uint8 with one scale, and its values survive a way through float32.
bool is_quantized_byte(const Tensor* x);

// The same stored values under another scale and zero point. A RESHAPE does that, since it copies bytes as they are.
Tensor* with_quantization(Builder& b, Tensor* x, const Quantization& quant);

// The type that holds the same real values as an 8-bit one, with the other signedness.
Result with_other_sign(DType dtype, const Quantization& quant);
// Converts an 8-bit tensor to that type. Nothing is rounded.
Tensor* flip_sign(Builder& b, Tensor* x);

// The stored 8-bit values as whole floats, and the way back, which rounds halves away from zero.
Tensor* stored_values_as_float(Builder& b, Tensor* x);
Tensor* float_as_stored_values(Builder& b, Tensor* values, const Tensor* like);

// A float32 constant for constant weights or a bias of any stored type. Other tensors are dequantised as the model
// runs.
Tensor* dequantized(Builder& b, Tensor* x);

// A bias of zeros, of the type that goes with a float32 or 8-bit input and its weights.
Tensor* zero_bias(Builder& b, const Tensor* x, const Tensor* weights, Dim channels);

// All 256 values of an 8-bit tensor's type, from the lowest.
Array every_value_of(const Tensor* x);
// Runs an operator of one operand on a constant.
Array mapped_by(const Operation& function, const Array& x, const Type& result);

}  // namespace opfit::transforms
