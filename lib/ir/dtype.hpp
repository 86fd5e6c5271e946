#pragma once

#include <complex>
#include <cstdint>
#include <string>
#include <type_traits>

#include "base/error.hpp"
#include "codes_generated.h"

namespace opfit {

using DType = fb::TensorType;

namespace fb {
void append_text(std::string& text, TensorType dtype);  // "float32"
}

// Bits in one element, or 0 where that is not fixed: strings, resources, variants and block formats.
int bit_width(DType dtype);

// Bytes in one element. A type whose elements are not whole bytes is an Error.
size_t element_size(DType dtype);

bool is_float(DType dtype);
bool is_integer(DType dtype);

// An IEEE half as it is stored.
struct Float16 {
  uint16_t bits = 0;

  Float16() = default;
  explicit Float16(float value);  // rounds to nearest, ties to even
  explicit operator float() const;
};

template <class T>
consteval DType dtype_of() {
  if (std::is_same_v<T, float>) return DType::FLOAT32;
  if (std::is_same_v<T, Float16>) return DType::FLOAT16;
  if (std::is_same_v<T, double>) return DType::FLOAT64;
  if (std::is_same_v<T, int8_t>) return DType::INT8;
  if (std::is_same_v<T, uint8_t>) return DType::UINT8;
  if (std::is_same_v<T, int16_t>) return DType::INT16;
  if (std::is_same_v<T, uint16_t>) return DType::UINT16;
  if (std::is_same_v<T, int32_t>) return DType::INT32;
  if (std::is_same_v<T, uint32_t>) return DType::UINT32;
  if (std::is_same_v<T, int64_t>) return DType::INT64;
  if (std::is_same_v<T, uint64_t>) return DType::UINT64;
  if (std::is_same_v<T, bool>) return DType::BOOL;
  if (std::is_same_v<T, std::complex<float>>) return DType::COMPLEX64;
  throw Error("not a tensor element type");
}

// Calls `visit(T{})` for the listed type that `dtype` names: dispatch<float, int32_t>(dtype, []<class T>(T) {...}).
template <class First, class... Rest, class Visit>
auto dispatch(DType dtype, const Visit& visit) {
  if (dtype == dtype_of<First>()) return visit(First{});
  if constexpr (sizeof...(Rest) > 0)
    return dispatch<Rest...>(dtype, visit);
  else
    fail(dtype, " is not supported");
}

// One element as a number and back, for code that is not hot. The address need not be aligned.
double load_real(DType dtype, const std::byte* data, size_t index);
int64_t load_integer(DType dtype, const std::byte* data, size_t index);
void store_real(DType dtype, std::byte* data, size_t index, double value);  // integers round and saturate
void store_integer(DType dtype, std::byte* data, size_t index, int64_t value);

}  // namespace opfit
