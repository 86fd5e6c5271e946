#include "ir/real_values.hpp"

#include <cmath>

namespace opfit {

std::vector<float> real_values(const Array& array) {
  const Type& type = array.type;
  if (type.dtype == DType::COMPLEX64) return real_values({{DType::FLOAT32, {type.shape.elements(), 2}}, array.data});
  std::vector<float> reals(type.shape.elements());
  if (type.dtype == DType::FLOAT32) {
    std::ranges::copy(array.data.span(), reinterpret_cast<std::byte*>(reals.data()));
    return reals;
  }
  const bool has_channels = type.quant.is_per_channel();
  if (has_channels) type.quant.require_fit(type.shape);
  const size_t run = has_channels ? type.shape.around(type.quant.axis)[2] : reals.size();
  for (size_t first = 0; first < reals.size(); first += run) {
    const size_t channel = has_channels ? first / run % type.quant.scales.size() : 0;
    const double scale = type.is_quantized() ? type.quant.scale(channel) : 1;
    const auto zero = static_cast<double>(type.is_quantized() ? type.quant.zero_point(channel) : 0);
    for (size_t i = first; i < first + run; ++i)
      reals[i] = static_cast<float>(scale * (load_real(type.dtype, array.data.data(), i) - zero));
  }
  return reals;
}

Array from_real_values(Type type, std::span<const float> reals) {
  if (type.dtype == DType::FLOAT32) return {std::move(type), Bytes::of(std::vector(reals.begin(), reals.end()))};
  std::vector<std::byte> data(type.byte_size());
  const bool is_scaled = type.is_quantized();
  const float scale = type.quant.scale();
  const auto zero = static_cast<double>(type.quant.zero_point());
  for (size_t i = 0; i < reals.size(); ++i)
    store_real(type.dtype, data.data(), i, is_scaled ? std::round(reals[i] / scale) + zero : reals[i]);
  return {std::move(type), Bytes::of(std::move(data))};
}

Array converted(const Array& array, DType dtype, const Quantization& quant) {
  const Type type{dtype, array.type.shape, quant};
  if (array.type.dtype == dtype && (array.type.quant == quant || !type.is_quantized())) return {type, array.data};
  if (!type.is_quantized() && !array.type.is_quantized() && is_integer(dtype) && is_integer(array.type.dtype))
    return Array::of_integers(type, array.integers());
  return from_real_values(type, real_values(array));
}

}  // namespace opfit
