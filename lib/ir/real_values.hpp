#pragma once

#include "ir/array.hpp"

// Between stored elements and the real numbers that they stand for.
namespace opfit {

// A complex element gives two.
std::vector<float> real_values(const Array& array);

// Rounds as QUANTIZE does, and saturates. The type has one scale, or none.
Array from_real_values(Type type, std::span<const float> reals);

// The same real values in another type. An array that has this type and scale already is not copied.
Array converted(const Array& array, DType dtype, const Quantization& quant);

}  // namespace opfit
