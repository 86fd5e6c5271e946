// The binary operators that rescale quantised values. Multipliers are worked out in double, as in LiteRT.
#include <algorithm>
#include <cmath>

#include "ops/activation.hpp"
#include "ops/math/elementwise.hpp"
#include "ops/math/vector_binary.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;
using kernels::Binary;

struct BinaryScalings {
  explicit BinaryScalings(const Call& call)
      : a(scaling_of(call.in(In::lhs), "the first input")),
        b(scaling_of(call.in(In::rhs), "the second input")),
        out(scaling_of(call.out(), "the output")) {}

  double common_scale() const { return 2 * std::max(a.scale, b.scale); }
  kernels::ScaledInput to_common(Scaling input, int headroom) const {
    return {input.zero_point, headroom, kernels::Multiplier::of(input.scale / common_scale())};
  }

  Scaling a;
  Scaling b;
  Scaling out;
};

template <class Kernel>
Step scaled_step(const Call& call, const Kernel& kernel) {
  return dispatch<int8_t, uint8_t, int16_t>(call.out().dtype(),
                                            [&]<class T>(T) { return broadcasting_step<T>(call, kernel); });
}

template <class Combine>
Step clamped_float_step(const Call& call, Planner& planner, Binary kind) {
  const Bounds<float> bounds = float_bounds(call.options().activation());
  if (has_vector_binary(call, planner))
    return vector_binary_step(call, planner, {.kind = kind, .clamp = {bounds.min, bounds.max}});
  return broadcasting_step<float>(call, [bounds](float a, float b) { return bounds.clamp(Combine{}(a, b)); });
}

template <class Combine>
Step plain_arithmetic(const Call& call, Planner& planner, Binary kind) {
  if (call.out().dtype() == FLOAT32) return clamped_float_step<Combine>(call, planner, kind);
  if (call.out().dtype() == INT32 && call.options().activation() == Activation::NONE)
    return broadcasting_step<int32_t>(call, [](int32_t a, int32_t b) { return wrapping<Combine>(a, b); });
  return integer_step(call, wrapping<Combine, int64_t>);
}

std::optional<int> exponent_of_scale(Scaling scaling) {
  const float exponent = std::log2(scaling.scale);
  if (std::fabs(exponent - std::round(exponent)) >= 1e-3F) return std::nullopt;
  return static_cast<int>(std::round(exponent));
}

// The older form of int16 addition: all scales are powers of two, and at most one input is finer than the output.
std::optional<kernels::QuantizedAdd> add_by_shifting(const Call& call, const BinaryScalings& scalings, int sign) {
  if (call.out().dtype() != INT16 || !call.options()[opt::pot_scale_int16]) return std::nullopt;
  const auto a = exponent_of_scale(scalings.a);
  const auto b = exponent_of_scale(scalings.b);
  const auto out = exponent_of_scale(scalings.out);
  if (!a || !b || !out || std::max(*a, *b) != *out) return std::nullopt;
  const auto shifting = [](int bits) { return kernels::Multiplier{INT32_MAX, bits}; };
  return kernels::QuantizedAdd{
      {.multiplier = shifting(*a - *out)}, {.multiplier = shifting(*b - *out)}, sign, scaled_output(call, 1)};
}

Step scaled_add(const Call& call, Planner& planner, int sign) {
  const BinaryScalings s(call);
  const int headroom = call.out().dtype() == INT16 ? 15 : 20;
  const kernels::QuantizedAdd general{s.to_common(s.a, headroom), s.to_common(s.b, headroom), sign,
                                      scaled_output(call, s.common_scale() / std::ldexp(s.out.scale, headroom))};
  if (has_vector_binary(call, planner))
    return vector_binary_step(call, planner,
                              {.kind = sign > 0 ? Binary::add : Binary::subtract,
                               .first = general.first,
                               .second = general.second,
                               .output = general.output});
  return scaled_step(call, add_by_shifting(call, s, sign).value_or(general));
}

Step prepare_add(const Call& call, Planner& planner) {
  return is_scaled(call.out().type) ? scaled_add(call, planner, 1)
                                    : plain_arithmetic<std::plus<>>(call, planner, Binary::add);
}

Step prepare_sub(const Call& call, Planner& planner) {
  return is_scaled(call.out().type) ? scaled_add(call, planner, -1)
                                    : plain_arithmetic<std::minus<>>(call, planner, Binary::subtract);
}

Step prepare_mul(const Call& call, Planner& planner) {
  if (!is_scaled(call.out().type)) return plain_arithmetic<std::multiplies<>>(call, planner, Binary::multiply);
  const auto [a, b, out] = BinaryScalings(call);
  const kernels::ScaledOutput output = scaled_output(call, double{a.scale} * b.scale / out.scale);
  if (has_vector_binary(call, planner))
    return vector_binary_step(
        call, planner, {.kind = Binary::multiply, .first = {a.zero_point}, .second = {b.zero_point}, .output = output});
  return scaled_step(call, kernels::QuantizedMultiply{a.zero_point, b.zero_point, output});
}

Step prepare_div(const Call& call, Planner& planner) {
  if (call.out().dtype() == FLOAT32) return clamped_float_step<std::divides<>>(call, planner, Binary::divide);
  if (call.out().dtype() == INT32)
    return integer_step(call, [](int64_t a, int64_t b) {
      require(b != 0, "division by zero");
      return a / b;
    });
  const auto [a, b, out] = BinaryScalings(call);
  const kernels::QuantizedDivide divide{a.zero_point, b.zero_point,
                                        scaled_output(call, a.scale / (double{b.scale} * out.scale))};
  return scaled_step(call, [divide](int32_t dividend, int32_t divisor) {
    require(divisor != divide.second_zero_point, "division by zero");
    return divide(dividend, divisor);
  });
}

Step prepare_squared_difference(const Call& call, Planner& planner) {
  if (call.out().dtype() == FLOAT32) {
    if (has_vector_binary(call, planner)) return vector_binary_step(call, planner, {Binary::squared_difference});
    return broadcasting_step<float>(call, [](float a, float b) { return (a - b) * (a - b); });
  }
  if (call.out().dtype() == INT32)
    return integer_step(call, [](int64_t a, int64_t b) { return wrapping<std::multiplies<>>(a - b, a - b); });
  constexpr int headroom = 7;
  const BinaryScalings s(call);
  const double factor = s.common_scale() * s.common_scale() / std::ldexp(s.out.scale, 2 * headroom);
  const kernels::QuantizedSquaredDifference kernel{s.to_common(s.a, headroom), s.to_common(s.b, headroom),
                                                   scaled_output(call, factor)};
  if (has_vector_binary(call, planner))
    return vector_binary_step(
        call, planner,
        {.kind = Binary::squared_difference, .first = kernel.first, .second = kernel.second, .output = kernel.output});
  return broadcasting_step<int8_t>(call, kernel);
}

Shapes infer_prelu(const Call& call) {
  const Shape& shape = call.in(In::lhs).shape();
  require_dtype(call.out(), call.in(In::lhs).dtype(), "the output");
  require(broadcast(shape, call.in(In::rhs).shape()) == shape, "alpha has shape ", call.in(In::rhs).shape(),
          ", which is larger than the input's ", shape);
  return {shape};
}

Step prepare_prelu(const Call& call, Planner& planner) {
  if (call.out().dtype() == FLOAT32) {
    if (has_vector_binary(call, planner)) return vector_binary_step(call, planner, {Binary::prelu});
    return broadcasting_step<float>(call, [](float x, float alpha) { return x * (x >= 0 ? 1 : alpha); });
  }
  const auto [x, alpha, out] = BinaryScalings(call);
  const kernels::QuantizedPrelu kernel{
      {x.zero_point, alpha.zero_point, scaled_output(call, double{x.scale} * alpha.scale / out.scale)},
      scaled_output(call, double{x.scale} / out.scale)};
  if (has_vector_binary(call, planner))
    return vector_binary_step(call, planner,
                              {.kind = Binary::prelu,
                               .first = {x.zero_point},
                               .second = {alpha.zero_point},
                               .output = kernel.negative.output,
                               .positive = kernel.positive});
  if (call.out().dtype() == INT16) return broadcasting_step<int16_t, int16_t, int8_t>(call, kernel);
  return dispatch<int8_t, uint8_t>(call.out().dtype(), [&]<class T>(T) { return broadcasting_step<T>(call, kernel); });
}

bool has_general_int16_scales(const Node& node) {
  return node.input()->dtype() == INT16 && !node.options[opt::pot_scale_int16];
}

bool has_plain_int16(const Node& node) { return node.input()->dtype() == INT16 && !node.input()->type.is_quantized(); }

int add_version(const Node& node) { return has_plain_int16(node) ? 5 : has_general_int16_scales(node) ? 3 : 1; }
int sub_version(const Node& node) { return has_general_int16_scales(node) ? 5 : broadcasts_past_4d(node) ? 3 : 1; }

int mul_version(const Node& node) {
  if (has_plain_int16(node)) return 7;
  const float product = node.input(In::lhs)->type.quant.scale() * node.input(In::rhs)->type.quant.scale();
  const float out = node.output()->type.quant.scale();
  return out != 0 && product / out >= 1 ? 3 : 1;
}

}  // namespace

Definition add() {
  return {.op = Op::ADD,
          .traits = elementwise | monotonic | clamps_result,
          .options_table = "AddOptions",
          .inputs = 2,
          .types = {FLOAT32, INT8, UINT8, INT16, INT32, INT64},
          .infer = infer_elementwise,
          .quantization = {.role = Role::rescales, .multiplier = Multiplier::ratio, .gain = Gain::shared},
          .prepare = prepare_add,
          .type_versions = {{INT8, 2}, {INT64, 4}, {FLOAT16, 6}},
          .feature_version = add_version};
}

Definition sub() {
  return {.op = Op::SUB,
          .traits = elementwise | clamps_result,
          .options_table = "SubOptions",
          .inputs = 2,
          .types = {FLOAT32, INT8, UINT8, INT16, INT32, INT64},
          .infer = infer_elementwise,
          .quantization = {.role = Role::rescales, .multiplier = Multiplier::ratio, .gain = Gain::shared},
          .prepare = prepare_sub,
          .type_versions = {{INT8, 2}, {INT64, 4}},
          .feature_version = sub_version};
}

Definition mul() {
  return {.op = Op::MUL,
          .traits = elementwise | clamps_result,
          .options_table = "MulOptions",
          .inputs = 2,
          .types = {FLOAT32, INT8, UINT8, INT16, INT32, UINT32, INT64},
          .infer = infer_elementwise,
          .quantization = {.role = Role::rescales, .multiplier = Multiplier::product, .gain = Gain::one_factor},
          .prepare = prepare_mul,
          .type_versions = {{INT8, 2}, {INT16, 4}, {INT64, 5}, {COMPLEX64, 6}, {UINT32, 7}, {FLOAT16, 8}},
          .feature_version = mul_version};
}

Definition div() {
  return {.op = Op::DIV,
          .traits = elementwise,
          .options_table = "DivOptions",
          .inputs = 2,
          .types = {FLOAT32, INT8, UINT8, INT16, INT32},
          .infer = infer_elementwise,
          .quantization = {.needs_relative_precision = In::rhs},
          .prepare = prepare_div,
          .feature_version = [](const Node& node) { return broadcasts_past_4d(node) ? 2 : 1; }};
}

Definition squared_difference() {
  return {.op = Op::SQUARED_DIFFERENCE,
          .traits = elementwise,
          .options_table = "SquaredDifferenceOptions",
          .inputs = 2,
          .types = {FLOAT32, INT8, INT32},
          .infer = infer_elementwise,
          .quantization = {.role = Role::rescales, .multiplier = Multiplier::square},
          .prepare = prepare_squared_difference,
          .type_versions = {{INT8, 2}}};
}

Definition prelu() {
  return {.op = Op::PRELU,
          .traits = elementwise,
          .inputs = 2,
          .types = {{FLOAT32, FLOAT32}, {INT8, INT8}, {UINT8, UINT8}, {INT16, INT8}},
          .weights_operand = In::rhs,
          .infer = infer_prelu,
          .quantization = {.role = Role::rescales, .multiplier = Multiplier::product, .gain = Gain::repeated},
          .prepare = prepare_prelu};
}

}  // namespace opfit::ops
