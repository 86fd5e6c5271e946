#include "ops/activation.hpp"

#include <cfloat>
#include <cmath>
#include <limits>

namespace opfit::ops {

Bounds<float> float_bounds(Activation activation) {
  switch (activation) {
    case Activation::NONE:
      return {-FLT_MAX, FLT_MAX};
    case Activation::RELU:
      return {0, FLT_MAX};
    case Activation::RELU6:
      return {0, 6};
    case Activation::RELU_N1_TO_1:
      return {-1, 1};
    default:
      fail("the fused activation ", fb::EnumNameActivationFunctionType(activation), " is not supported");
  }
}

Bounds<int64_t> integer_bounds(Activation activation, const Type& result) {
  const Bounds<int64_t> whole = range_of(result.dtype);
  if (activation == Activation::NONE) return whole;
  const bool scaled = result.is_quantized() && bit_width(result.dtype) <= 16;
  if (scaled) require_per_tensor(result, "the output");
  const auto stored = [&](float real) {
    if (std::fabs(real) == FLT_MAX) return real < 0 ? whole.min : whole.max;
    if (!scaled) return whole.clamp(static_cast<int64_t>(real));
    const float steps = Bounds<float>{-0x1p20F, 0x1p20F}.clamp(std::round(real / result.quant.scale()));
    return whole.clamp(result.quant.zero_point() + static_cast<int64_t>(steps));
  };
  const auto [min, max] = float_bounds(activation);
  return {stored(min), stored(max)};
}

Bounds<int64_t> range_of(DType dtype) {
  return dispatch<int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t, int64_t>(dtype, []<class T>(T) {
    return Bounds<int64_t>{std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};
  });
}

void require_per_tensor(const Type& type, std::string_view role) {
  const Quantization& quant = type.quant;
  require(quant.scales.size() == 1, role, " has ", quant, ", expected one scale");
  require(quant.scale() > 0 && std::isfinite(quant.scale()), role, " has scale ", quant.scale());
  require(range_of(type.dtype).clamp(quant.zero_point()) == quant.zero_point(), role, " has zero point ",
          quant.zero_point(), ", which ", type.dtype, " cannot hold");
}

}  // namespace opfit::ops
