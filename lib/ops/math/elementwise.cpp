#include "ops/math/elementwise.hpp"

#include "ops/activation.hpp"

namespace opfit::ops {

Shapes infer_elementwise(const Call& call) {
  require_dtype(call.in(In::rhs), call.in(In::lhs).dtype(), "the second input");
  require_dtype(call.out(), call.in(In::lhs).dtype(), "the output");
  return {broadcast(call.in(In::lhs).shape(), call.in(In::rhs).shape())};
}

bool broadcasts_past_4d(const Node& node) {
  const Shape& a = node.input(In::lhs)->shape();
  const Shape& b = node.input(In::rhs)->shape();
  return a != b && (a.rank() > 4 || b.rank() > 4);
}

Step integer_step(const Call& call, IntegerFunction function) {
  const DType dtype = call.out().dtype();
  const Bounds<int64_t> bounds = integer_bounds(call.options().activation(), {.dtype = dtype});
  return dispatch<int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t, int64_t>(dtype, [&]<class T>(T) {
    return broadcasting_step<T>(call, [=](T a, T b) { return bounds.clamp(static_cast<T>(function(a, b))); });
  });
}

bool is_scaled(const Type& type) {
  return type.dtype == DType::INT8 || type.dtype == DType::UINT8 || (type.dtype == DType::INT16 && type.is_quantized());
}

Scaling scaling_of(const Operand& operand, std::string_view role) {
  require_per_tensor(operand.type, role);
  const auto zero_point = static_cast<int32_t>(operand.quant().zero_point());
  require(operand.dtype() != DType::INT16 || zero_point == 0, role, " is int16 with zero point ", zero_point,
          ", expected 0");
  return {operand.quant().scale(), zero_point};
}

kernels::ScaledOutput scaled_output(const Call& call, double factor) {
  const int32_t zero_point = scaling_of(call.out(), "the output").zero_point;
  const auto [min, max] = integer_bounds(call.options().activation(), call.out().type);
  return {kernels::Multiplier::of(factor), zero_point, static_cast<int32_t>(min), static_cast<int32_t>(max)};
}

}  // namespace opfit::ops
