#pragma once

#include "rewrite/builder.hpp"

// Helpers for lowering operators on 8-bit quantised values.
namespace opfit::transforms {

// Whether `x` is per-tensor int8 or uint8 whose values survive a round trip through float32.
bool is_quantized_byte(const Tensor* x);

// Gives the same stored values another scale and zero point, using a RESHAPE, which copies bytes unchanged.
Tensor* with_quantization(Builder& b, Tensor* x, const Quantization& quant);

// The uint8 type that holds the same real values as an int8 type, or the reverse.
Result with_other_sign(DType dtype, const Quantization& quant);
// QUANTIZE needs a scale, so unquantised 8-bit values temporarily get a scale of 1.
Quantization scale_or_one(const Tensor* x);
// Converts an 8-bit tensor to the type with the other sign. Nothing is rounded.
Tensor* flip_sign(Builder& b, Tensor* x);

// Converts stored 8-bit values to whole-number floats, and back. Converting back rounds halves away from zero.
Tensor* stored_values_as_float(Builder& b, Tensor* x);
Tensor* float_as_stored_values(Builder& b, Tensor* values, const Tensor* like);

// Whether `x` is an int4 or int2 constant whose scales are its own, and not those of blocks.
bool has_packed_values(const Tensor* x);

// Constant weights and biases of any type become a float32 constant. Other tensors are dequantised at run time.
Tensor* dequantized(Builder& b, Tensor* x);

// Part of an array along one axis, with the scales that go with it. The elements must be whole bytes.
Array sliced(const Array& all, int axis, Dim first, Dim count);

// A bias of zeros, of the type that goes with a float32 or 8-bit input and its weights.
Tensor* zero_bias(Builder& b, const Tensor* x, const Tensor* weights, Dim channels);

// All 256 values of an 8-bit tensor's type, from the lowest.
Array every_value_of(const Tensor* x);
// The same for the input of a unary operator, but with 0 for the negative values that a root fails on.
Array domain_of(const Node& function);
// Evaluates a unary operator on a constant.
Array mapped_by(const Operation& function, const Array& x, const Type& result);
Array mapped_by(const Operation& function, const std::vector<Array>& arguments, const Type& result);

bool is_all_quantized_bytes(const Node& node);

}  // namespace opfit::transforms
