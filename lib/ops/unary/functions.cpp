// The elementary functions.
#include <algorithm>
#include <cmath>

#include "kernels/quantization/fixed_point_math.hpp"
#include "ops/unary/elementwise.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;
using kernels::Unary;

// Negating the lowest integer wraps around to itself.
template <class T>
T wrapping_negative(T x) {
  if constexpr (std::is_integral_v<T>)
    return static_cast<T>(0 - static_cast<uint64_t>(x));
  else
    return -x;
}

Step prepare_neg(const Call& call, Planner& planner) {
  Step plain = dispatch<float, int32_t, int64_t>(call.in().dtype(), [&]<class T>(T) {
    return step_by_elements<T>(call, [](T x) { return wrapping_negative(x); });
  });
  return call.in().dtype() == FLOAT32 ? vector_step_or(call, planner, {Unary::negate}, std::move(plain)) : plain;
}

Step prepare_abs(const Call& call, Planner& planner) {
  const DType dtype = call.in().dtype();
  if (dtype == FLOAT32)
    return vector_step_or(call, planner, {Unary::abs},
                          step_by_elements<float>(call, [](float x) { return std::fabs(x); }));
  if (dtype == INT32 || (dtype == INT16 && !call.in().type.is_quantized()))
    return dispatch<int16_t, int32_t>(dtype, [&]<class T>(T) {
      return step_by_elements<T>(call, [](T x) { return x < 0 ? wrapping_negative(x) : x; });
    });
  require_quantized_function(call);
  const auto to_output = kernels::Multiplier::of(double{call.in().quant().scale()} / call.out().quant().scale());
  return step_by_integers(call, planner, [=](int32_t x) { return kernels::rescale(std::abs(x), to_output); });
}

int abs_version(const Node& node) { return node.input()->dtype() == INT16 && node.input()->quant().empty() ? 4 : 1; }

Step prepare_sign(const Call& call, Planner& /*planner*/) {
  return dispatch<float, int32_t>(call.in().dtype(), [&]<class T>(T) {
    return step_by_elements<T>(call, [](T x) { return x > 0 ? 1 : x < 0 ? -1 : x == 0 ? 0 : x; });
  });
}

// A quantised output cannot hold NaN, so a negative input is an error.
Step refusing_negatives(const Call& call, const Step& step) {
  return dispatch<int8_t, int16_t>(call.in().dtype(), [&]<class T>(T) -> Step {
    return [&in = call.in(), step, size = call.in().size()] {
      require(*std::min_element(in.data<T>(), in.data<T>() + size) >= zero_of(in), "the input has a negative element");
      step();
    };
  });
}

Step prepare_sqrt(const Call& call, Planner& planner) {
  if (call.in().dtype() == FLOAT32)
    return vector_step_or(call, planner, {Unary::square_root},
                          step_by_elements<float>(call, [](float x) { return std::sqrt(x); }));
  require_quantized_function(call);
  const auto root = [from = call.in().quant().scale(), to = call.out().quant().scale()](int32_t x) {
    return nearest_integer(std::trunc(std::sqrt(from * static_cast<float>(x)) / to));
  };
  return refusing_negatives(call, step_by_integers(call, planner, root));
}

Step prepare_rsqrt(const Call& call, Planner& planner) {
  if (call.in().dtype() == FLOAT32)
    return vector_step_or(call, planner, {Unary::inverse_root},
                          step_by_elements<float>(call, [](float x) { return 1 / std::sqrt(x); }));
  require_quantized_function(call);
  const float output_scale = call.out().quant().scale();
  if (call.in().dtype() == INT16)
    return refusing_negatives(call, step_by_samples(call, planner, [=](float x) {
                                return x > 0 ? 1 / std::sqrt(x) : INT16_MAX * output_scale;
                              }));

  constexpr int fraction_bits = 20;
  auto to_output = kernels::Multiplier::of(1 / (std::sqrt(double{call.in().quant().scale()}) * output_scale));
  to_output.shift -= fraction_bits;
  const auto inverse_root = [=](int32_t x) {
    if (x <= 0) return INT32_MAX;
    kernels::Multiplier inverse = kernels::inverse_square_root(x);
    inverse.shift += fraction_bits;
    return kernels::rescale(kernels::rescale(int32_t{1}, inverse), to_output);
  };
  return refusing_negatives(call, step_by_table(call, planner, inverse_root));
}

Step prepare_log(const Call& call, Planner& planner) {
  if (call.in().dtype() == FLOAT32) return step_by_elements<float>(call, [](float x) { return std::log(x); });
  require_quantized_function(call);
  const float lowest =
      static_cast<float>(range_of(call.out().dtype()).min - zero_of(call.out())) * call.out().quant().scale();
  return step_by_samples(call, planner, [=](float x) { return x > 0 ? std::log(x) : lowest; });
}

float exp_of(float x) { return std::exp(x); }
float sin_of(float x) { return std::sin(x); }
float cos_of(float x) { return std::cos(x); }
float square_of(float x) { return x * x; }
float floor_of(float x) { return std::floor(x); }
float ceil_of(float x) { return std::ceil(x); }
float round_to_even(float x) { return std::nearbyint(x); }

template <float (*function)(float)>
Definition float_function(Op op, std::string_view options_table = {}, int float16_version = 1) {
  return {.op = op,
          .traits = elementwise,
          .options_table = options_table,
          .types = {FLOAT32},
          .infer = infer_same_type,
          .prepare = prepare_real_function<function>,
          .type_versions = {{FLOAT16, float16_version}}};
}

template <class Part>
Step complex_part(const Call& call, Part part) {
  return step_by_elements<std::complex<float>, float>(call, part);
}

Definition function_of_complex(Op op, Step (*prepare)(const Call&, Planner&)) {
  return {.op = op,
          .types = {{COMPLEX64, {}, FLOAT32}},
          .infer = infer_same_shape,
          .axes = {broadcast_axes},
          .prepare = prepare};
}

}  // namespace

Definition sin() { return float_function<sin_of>(Op::SIN, {}, 2); }
Definition cos() { return float_function<cos_of>(Op::COS, "CosOptions", 2); }
Definition floor() { return float_function<floor_of>(Op::FLOOR).with(monotonic | discontinuous); }
Definition ceil() { return float_function<ceil_of>(Op::CEIL).with(monotonic | discontinuous); }
Definition round() { return float_function<round_to_even>(Op::ROUND).with(monotonic | discontinuous); }

Definition square() {
  Definition definition = float_function<square_of>(Op::SQUARE, "SquareOptions");
  definition.prepare = prepare_vector_function<square_of, Unary::square>;
  return definition;
}

Definition abs() {
  return {.op = Op::ABS,
          .traits = elementwise,
          .options_table = "AbsOptions",
          .types = {FLOAT32, INT8, INT16, INT32},
          .infer = infer_same_type,
          .quantization = {Role::rescales},
          .prepare = prepare_abs,
          .type_versions = {{INT8, 2}, {UINT8, 2}, {INT16, 3}, {INT32, 5}},
          .feature_version = abs_version};
}

Definition neg() {
  return {.op = Op::NEG,
          .traits = elementwise,
          .options_table = "NegOptions",
          .types = {FLOAT32, INT32, INT64},
          .infer = infer_same_type,
          .prepare = prepare_neg};
}

Definition sign() {
  return {.op = Op::SIGN,
          .traits = elementwise | monotonic | discontinuous,
          .options_table = "SignOptions",
          .types = {FLOAT32, INT32},
          .infer = infer_same_type,
          .prepare = prepare_sign,
          .type_versions = {{INT32, 2}}};
}

Definition sqrt() {
  return {.op = Op::SQRT,
          .traits = elementwise | monotonic,
          .types = {FLOAT32, INT8, INT16},
          .infer = infer_same_type,
          .quantization = {.role = Role::rescales, .needs_relative_precision = In::data},
          .prepare = prepare_sqrt,
          .type_versions = {{INT8, 2}, {INT16, 2}}};
}

Definition rsqrt() {
  return {.op = Op::RSQRT,
          .traits = elementwise,
          .types = {FLOAT32, INT8, INT16},
          .infer = infer_same_type,
          .quantization = {.role = Role::rescales, .needs_relative_precision = In::data},
          .prepare = prepare_rsqrt,
          .type_versions = {{INT8, 2}, {INT16, 3}}};
}

Definition exp() {
  return {.op = Op::EXP,
          .traits = elementwise | monotonic,
          .options_table = "ExpOptions",
          .types = {FLOAT32, INT8, INT16},
          .infer = infer_same_type,
          .quantization = {Role::rescales},
          .prepare = prepare_vector_function<exp_of, Unary::exp>,
          .type_versions = {{INT8, 2}, {INT16, 2}}};
}

Definition log() {
  return {.op = Op::LOG,
          .traits = elementwise | monotonic,
          .types = {FLOAT32, INT8, INT16},
          .infer = infer_same_type,
          .quantization = {.role = Role::rescales, .needs_relative_precision = In::data},
          .prepare = prepare_log,
          .type_versions = {{INT8, 2}, {INT16, 2}}};
}

Definition real() {
  return function_of_complex(
      Op::REAL, [](const Call& call, Planner&) { return complex_part(call, [](auto z) { return z.real(); }); });
}

Definition imag() {
  return function_of_complex(
      Op::IMAG, [](const Call& call, Planner&) { return complex_part(call, [](auto z) { return z.imag(); }); });
}

Definition complex_abs() {
  return function_of_complex(Op::COMPLEX_ABS, [](const Call& call, Planner&) {
    return complex_part(call, [](auto z) { return std::abs(z); });
  });
}

}  // namespace opfit::ops
