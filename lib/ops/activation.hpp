#pragma once

#include "ir/options.hpp"
#include "ir/type.hpp"

namespace opfit::ops {

template <class T>
struct Bounds {
  T min;
  T max;

  // As the reference kernels clamp: NaN stays NaN.
  T clamp(T value) const { return value < min ? min : max < value ? max : value; }
};

// What a fused activation clamps to. With none, floats are still held to the finite range, as in TFLite.
// TANH and SIGN_BIT are not clamps, and are an Error.
Bounds<float> float_bounds(Activation activation);
// The same bounds for a quantised or plain integer result.
Bounds<int64_t> integer_bounds(Activation activation, const Type& result);

// All the values of an integer type.
Bounds<int64_t> range_of(DType dtype);

// Requires one positive, finite scale and a zero point that the type can hold.
void require_per_tensor(const Type& type, std::string_view role);

}  // namespace opfit::ops
