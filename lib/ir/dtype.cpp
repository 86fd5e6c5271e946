#include "ir/dtype.hpp"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace opfit {
namespace {

template <class Visit>
auto dispatch_integer(DType dtype, const Visit& visit) {
  // A stored bool may be any byte, so it is handled as one.
  return dispatch<int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t, int64_t, uint64_t>(
      dtype == DType::BOOL ? DType::UINT8 : dtype, visit);
}

template <class T>
T load_element(const std::byte* data, size_t index) {
  T value;
  std::memcpy(&value, data + index * sizeof(T), sizeof(T));
  return value;
}

template <class T>
void store_element(std::byte* data, size_t index, T value) {
  std::memcpy(data + index * sizeof(T), &value, sizeof(T));
}

}  // namespace

void fb::append_text(std::string& text, TensorType dtype) {
  for (const char letter : std::string_view(EnumNameTensorType(dtype))) text += static_cast<char>(std::tolower(letter));
}

int bit_width(DType dtype) {
  using enum fb::TensorType;
  switch (dtype) {
    case INT2:
      return 2;
    case INT4:
    case UINT4:
      return 4;
    case BOOL:
    case INT8:
    case UINT8:
    case FLOAT8_E4M3FN:
    case FLOAT8_E5M2:
      return 8;
    case INT16:
    case UINT16:
    case FLOAT16:
    case BFLOAT16:
      return 16;
    case INT32:
    case UINT32:
    case FLOAT32:
      return 32;
    case INT64:
    case UINT64:
    case FLOAT64:
    case COMPLEX64:
      return 64;
    case COMPLEX128:
      return 128;
    default:
      return 0;
  }
}

size_t element_size(DType dtype) {
  const int bits = bit_width(dtype);
  require(bits >= 8, dtype, " is not supported");
  return bits / 8;
}

bool is_float(DType dtype) { return dtype == DType::FLOAT32 || dtype == DType::FLOAT16 || dtype == DType::FLOAT64; }

bool is_integer(DType dtype) {
  using enum fb::TensorType;
  return dtype == INT8 || dtype == UINT8 || dtype == INT16 || dtype == UINT16 || dtype == INT32 || dtype == UINT32 ||
         dtype == INT64 || dtype == UINT64;
}

Float16::Float16(float value) : bits(std::signbit(value) ? 0x8000 : 0) {
  const float size = std::fabs(value);
  if (std::isnan(value)) {
    bits |= 0x7e00;
  } else if (size >= 65520.0F) {
    bits |= 0x7c00;
  } else {
    // Counts in units of the last place; a count that rounds up to 2048 carries into the exponent.
    const int exponent = std::max(std::ilogb(size), -14);
    bits |= ((exponent + 14) << 10) + static_cast<int>(std::nearbyint(std::ldexp(size, 10 - exponent)));
  }
}

Float16::operator float() const {
  const uint32_t shifted = (bits & 0x7fffU) << 13;
  const bool finite = (bits & 0x7c00) != 0x7c00;
  const float size = finite ? std::bit_cast<float>(shifted) * 0x1p112F : std::bit_cast<float>(shifted | 0x7f800000U);
  return (bits & 0x8000) != 0 ? -size : size;
}

double load_real(DType dtype, const std::byte* data, size_t index) {
  if (dtype == DType::FLOAT32) return load_element<float>(data, index);
  if (dtype == DType::FLOAT16) return static_cast<float>(load_element<Float16>(data, index));
  if (dtype == DType::FLOAT64) return load_element<double>(data, index);
  return dispatch_integer(dtype, [&]<class T>(T) { return static_cast<double>(load_element<T>(data, index)); });
}

int64_t load_integer(DType dtype, const std::byte* data, size_t index) {
  return dispatch_integer(dtype, [&]<class T>(T) { return static_cast<int64_t>(load_element<T>(data, index)); });
}

void store_real(DType dtype, std::byte* data, size_t index, double value) {
  if (dtype == DType::FLOAT32) return store_element(data, index, static_cast<float>(value));
  if (dtype == DType::FLOAT16) return store_element(data, index, Float16(static_cast<float>(value)));
  if (dtype == DType::FLOAT64) return store_element(data, index, value);
  if (dtype == DType::BOOL) return store_element(data, index, value != 0);
  dispatch_integer(dtype, [&]<class T>(T) {
    using Limits = std::numeric_limits<T>;
    const double whole = std::isnan(value) ? 0 : std::round(value);
    if (whole >= static_cast<double>(Limits::max())) return store_element(data, index, Limits::max());
    store_element(data, index, static_cast<T>(std::max(whole, static_cast<double>(Limits::min()))));
  });
}

void store_integer(DType dtype, std::byte* data, size_t index, int64_t value) {
  if (!is_integer(dtype)) return store_real(dtype, data, index, static_cast<double>(value));
  dispatch_integer(dtype, [&]<class T>(T) { store_element(data, index, static_cast<T>(value)); });
}

}  // namespace opfit
