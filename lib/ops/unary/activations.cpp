// Activation functions as operators of their own.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/quantization/fixed_point_math.hpp"
#include "ops/unary/elementwise.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;
using kernels::Unary;

Step clamping_step(const Call& call, Planner& planner, Bounds<float> bounds) {
  if (call.in().dtype() == FLOAT32)
    return vector_step_or(call, planner, {Unary::clamp, {bounds.min, bounds.max}},
                          step_by_elements<float>(call, [=](float x) { return bounds.clamp(x); }));
  require_quantized_function(call);
  const float scale = call.out().quant().scale();
  const Bounds<int32_t> steps{nearest_integer(bounds.min / scale), nearest_integer(bounds.max / scale)};
  const auto to_output = kernels::Multiplier::of(double{call.in().quant().scale()} / scale);
  return step_by_integers(call, planner, [=](int32_t x) { return steps.clamp(kernels::rescale(x, to_output)); });
}

Step prepare_leaky_relu(const Call& call, Planner& planner) {
  const float alpha = call.options()[opt::alpha];
  if (call.in().dtype() == FLOAT32)
    return vector_step_or(call, planner, {.kind = Unary::leaky_relu, .alpha = alpha},
                          step_by_elements<float>(call, [=](float x) { return x > 0 ? x : x * alpha; }));
  require_quantized_function(call);
  const double from = call.in().quant().scale();
  const double to = call.out().quant().scale();
  const auto above = kernels::Multiplier::of(from / to);
  const auto below = kernels::Multiplier::of(from * std::fabs(alpha) / to);
  const int32_t sign = alpha < 0 ? -1 : 1;
  return step_by_integers(call, planner, [=](int32_t x) {
    return x >= 0 ? kernels::rescale(x, above) : sign * kernels::rescale(x, below);
  });
}

// x times a gate that rises from 0 at -3 to 1 at 3, all in 16-bit fixed point.
Step quantized_hard_swish(const Call& call, Planner& planner) {
  require_quantized_function(call);
  const float fine_scale = call.in().quant().scale() / 128;
  const auto to_output = kernels::Multiplier::of(fine_scale / call.out().quant().scale());
  const auto to_gate = kernels::Multiplier::of(fine_scale / (3.0F / 32768));
  require(to_output.shift <= 0, "the input's scale is at least 128 times the output's");

  const auto shifted_left = [](int64_t x, int bits) {
    return static_cast<int32_t>(std::clamp<int64_t>(x << bits, INT16_MIN, INT16_MAX));
  };
  const auto times_mantissa = [](int32_t x, kernels::Multiplier m) {
    return kernels::rescale(int64_t{x}, {m.mantissa, 0});
  };
  return step_by_table(call, planner, [&](int32_t x) {
    const int32_t fine = x * 128;
    const int32_t signed_gate = to_gate.shift > 0
                                    ? shifted_left(times_mantissa(shifted_left(fine, to_gate.shift - 1), to_gate), 1)
                                    : kernels::rounding_shift(times_mantissa(fine, to_gate), -to_gate.shift);
    const int32_t gate = (signed_gate + 32768) / 2;
    return kernels::rounding_shift(gate * times_mantissa(fine, to_output) / 32768, -to_output.shift);
  });
}

Step prepare_hard_swish(const Call& call, Planner& planner) {
  if (call.in().dtype() != FLOAT32) return quantized_hard_swish(call, planner);
  return vector_step_or(call, planner, {Unary::hard_swish}, step_by_elements<float>(call, [](float x) {
                          return x * std::min(6.0F, std::max(0.0F, x + 3)) / 6;
                        }));
}

float elu_of(float x) { return x < 0 ? std::expm1(x) : x; }
float tanh_of(float x) { return std::tanh(x); }
float logistic_of(float x) { return 1 / (1 + std::exp(-x)); }
float exact_gelu_of(float x) { return 0.5F * x * std::erfc(x * (-std::numbers::sqrt2_v<float> / 2)); }

float approximate_gelu_of(float x) {
  constexpr auto root_of_two_over_pi = static_cast<float>(std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
  return 0.5F * x * (1 + std::tanh(root_of_two_over_pi * (x + 0.044715F * x * x * x)));
}

Step prepare_gelu(const Call& call, Planner& planner) {
  return call.options()[opt::approximate]
             ? prepare_vector_function<approximate_gelu_of, Unary::approximate_gelu>(call, planner)
             : prepare_vector_function<exact_gelu_of, Unary::gelu>(call, planner);
}

// An input scale that is nearly a power of two, from 2^-12 to `coarsest_snapped`, is rounded to that power.
Step int16_sigmoid(const Call& call, int16_t (*curve)(int64_t), double coarsest_snapped) {
  require_quantized_function(call);
  require_output_quantization(call, 0x1p-15F, 0);
  double scale = call.in().quant().scale();
  for (const double power : {0x1p-12, coarsest_snapped})
    if (std::fabs(std::log2(scale / power)) < 1e-3) scale = power;

  double factor = std::min(scale * kernels::sigmoid_steps_per_unit, double{INT32_MAX});
  int shift = 0;
  for (; factor <= INT16_MAX / 2.0 && shift < 31; ++shift) factor *= 2;
  return step_by_elements<int16_t>(call, [=, whole = static_cast<int64_t>(factor)](int16_t x) {
    return curve((x * whole + (int64_t{1} << shift) / 2) >> shift);
  });
}

Step prepare_tanh(const Call& call, Planner& planner) {
  if (call.in().dtype() == INT16) return int16_sigmoid(call, kernels::interpolated_tanh, 0x1p-11);
  return prepare_vector_function<tanh_of, Unary::tanh>(call, planner);
}

Step prepare_logistic(const Call& call, Planner& planner) {
  if (call.in().dtype() == INT16) return int16_sigmoid(call, kernels::interpolated_logistic, 0x1p-12);
  if (call.in().dtype() != FLOAT32) return prepare_real_function<logistic_of>(call, planner);
  // TFLite's reference kernel takes the far tail to be e^x.
  return vector_step_or(call, planner, {Unary::logistic},
                        step_by_elements<float>(call, [](float x) { return x < -9 ? std::exp(x) : logistic_of(x); }));
}

}  // namespace

Definition relu() {
  return {.op = Op::RELU,
          .traits = elementwise | monotonic,
          .types = {FLOAT32, INT8, UINT8, INT16},
          .infer = infer_same_type,
          .quantization = {.role = Role::rescales, .gain = Gain::repeated},
          .activation = Activation::RELU,
          .prepare =
              [](const Call& call, Planner& planner) {
                return clamping_step(call, planner, {0, INFINITY});
              },
          .type_versions = {{INT8, 2}, {UINT8, 2}, {INT16, 3}}};
}

Definition relu6() {
  return {.op = Op::RELU6,
          .traits = elementwise | monotonic,
          .types = {FLOAT32, INT8, UINT8, INT16},
          .infer = infer_same_type,
          .quantization = {.role = Role::rescales, .gain = Gain::repeated},
          .activation = Activation::RELU6,
          .prepare =
              [](const Call& call, Planner& planner) {
                return clamping_step(call, planner, {0, 6});
              },
          .type_versions = {{INT8, 2}, {INT16, 3}}};
}

Definition relu_n1_to_1() {
  return {.op = Op::RELU_N1_TO_1,
          .traits = elementwise | monotonic,
          .types = {FLOAT32, INT8, UINT8},
          .infer = infer_same_type,
          .quantization = {Role::rescales},
          .activation = Activation::RELU_N1_TO_1,
          .prepare = [](const Call& call, Planner& planner) {
            return clamping_step(call, planner, {-1, 1});
          }};
}

Definition relu_0_to_1() {
  return {.op = Op::RELU_0_TO_1,
          .traits = elementwise | monotonic,
          .types = {FLOAT32, INT8, UINT8},
          .infer = infer_same_type,
          .quantization = {Role::rescales},
          .prepare = [](const Call& call, Planner& planner) {
            return clamping_step(call, planner, {0, 1});
          }};
}

Definition leaky_relu() {
  return {.op = Op::LEAKY_RELU,
          .traits = elementwise,
          .options_table = "LeakyReluOptions",
          .types = {FLOAT32, INT8, UINT8, INT16},
          .infer = infer_same_type,
          .quantization = {.role = Role::rescales, .multiplier = Multiplier::ratio, .gain = Gain::repeated},
          .prepare = prepare_leaky_relu,
          .type_versions = {{INT16, 2}}};
}

Definition elu() {
  return {.op = Op::ELU,
          .traits = elementwise | monotonic,
          .types = {FLOAT32, INT8},
          .infer = infer_same_type,
          .quantization = {Role::rescales},
          .prepare = prepare_vector_function<elu_of, Unary::elu>};
}

Definition gelu() {
  return {.op = Op::GELU,
          .traits = elementwise,
          .options_table = "GeluOptions",
          .types = {FLOAT32, INT8, UINT8, INT16},
          .infer = infer_same_type,
          .quantization = {Role::rescales},
          .prepare = prepare_gelu,
          .type_versions = {{INT8, 2}, {UINT8, 2}, {FLOAT16, 3}}};
}

Definition hard_swish() {
  return {.op = Op::HARD_SWISH,
          .traits = elementwise,
          .options_table = "HardSwishOptions",
          .types = {FLOAT32, INT8, UINT8},
          .infer = infer_same_type,
          .quantization = {.role = Role::rescales, .multiplier = Multiplier::ratio},
          .prepare = prepare_hard_swish};
}

Definition logistic() {
  return {.op = Op::LOGISTIC,
          .traits = elementwise | monotonic,
          .types = {FLOAT32, INT8, UINT8, INT16},
          .infer = infer_same_type,
          .quantization = {.role = Role::rescales, .fixed_result = from_0_to_1},
          .prepare = prepare_logistic,
          .type_versions = {{INT8, 2}, {INT16, 3}}};
}

Definition tanh() {
  return {.op = Op::TANH,
          .traits = elementwise | monotonic,
          .types = {FLOAT32, INT8, UINT8, INT16},
          .infer = infer_same_type,
          .quantization = {.role = Role::rescales, .fixed_result = from_minus_1_to_1},
          .prepare = prepare_tanh,
          .type_versions = {{INT8, 2}, {INT16, 3}}};
}

}  // namespace opfit::ops
