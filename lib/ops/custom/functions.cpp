// TensorFlow's functions of real numbers that TFLite lacks. They are computed in double precision.
#include "ops/custom/functions.hpp"

#include <cmath>

#include "ops/unary/elementwise.hpp"

namespace opfit::ops {
namespace {

template <class Function>
Definition tensorflow_function(std::string_view name, Function /*stateless*/) {
  return {.custom_kind = name,
          .types = {DType::FLOAT32},
          .infer = infer_same_type,
          .axes = {broadcast_axes},
          .prepare = [](const Call& call, Planner& /*planner*/) { return step_by_elements<float>(call, Function()); }};
}

Shapes infer_cumprod(const Call& call) {
  call.in().shape().axis(call.in(In::axes).integer());
  return infer_same_type(call);
}

Step prepare_cumprod(const Call& call, Planner& /*planner*/) {
  const Shape view = call.in().shape().around(call.in().shape().axis(call.in(In::axes).integer()));
  return [&call, view, is_exclusive = call.options()[opt::exclusive], reverses = call.options()[opt::reverse]] {
    for (Dim line = 0; line < view[0] * view[2]; ++line) {
      float product = 1;
      for (Dim i = 0; i < view[1]; ++i) {
        const Dim place = (line / view[2] * view[1] + (reverses ? view[1] - 1 - i : i)) * view[2] + line % view[2];
        const float before = product;
        product *= call.in().data<float>()[place];
        call.out().data<float>()[place] = is_exclusive ? before : product;
      }
    }
  };
}

}  // namespace

Definition tensorflow_acos() {
  return tensorflow_function("Acos", [](double x) { return std::acos(x); });
}

Definition tensorflow_acosh() {
  return tensorflow_function("Acosh", [](double x) { return std::acosh(x); });
}

Definition tensorflow_asin() {
  return tensorflow_function("Asin", [](double x) { return std::asin(x); });
}

Definition tensorflow_asinh() {
  return tensorflow_function("Asinh", [](double x) { return std::asinh(x); });
}

Definition tensorflow_atan() {
  return tensorflow_function("Atan", [](double x) { return std::atan(x); });
}

Definition tensorflow_atanh() {
  return tensorflow_function("Atanh", [](double x) { return std::atanh(x); });
}

Definition tensorflow_cosh() {
  return tensorflow_function("Cosh", [](double x) { return std::cosh(x); });
}

Definition tensorflow_erf() {
  return tensorflow_function("Erf", [](double x) { return std::erf(x); });
}

Definition tensorflow_erfc() {
  return tensorflow_function("Erfc", [](double x) { return std::erfc(x); });
}

Definition tensorflow_expm1() {
  return tensorflow_function("Expm1", [](double x) { return std::expm1(x); });
}

Definition tensorflow_log1p() {
  return tensorflow_function("Log1p", [](double x) { return std::log1p(x); });
}

Definition tensorflow_reciprocal() {
  return tensorflow_function("Reciprocal", [](double x) { return 1 / x; });
}

Definition tensorflow_selu() {
  return tensorflow_function("Selu", [](double x) { return selu_scale * (x > 0 ? x : selu_alpha * std::expm1(x)); });
}

Definition tensorflow_sinh() {
  return tensorflow_function("Sinh", [](double x) { return std::sinh(x); });
}

Definition tensorflow_softplus() {
  return tensorflow_function("Softplus",
                             [](double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::fabs(x))); });
}

Definition tensorflow_softsign() {
  return tensorflow_function("Softsign", [](double x) { return x / (1 + std::fabs(x)); });
}

Definition tensorflow_tan() {
  return tensorflow_function("Tan", [](double x) { return std::tan(x); });
}

Definition tensorflow_cumprod() {
  return {.custom_kind = "Cumprod",
          .inputs = 2,
          .types = {DType::FLOAT32},
          .shape_operands = {In::axes},
          .infer = infer_cumprod,
          .axes = {mixed_along_axes},
          .prepare = prepare_cumprod};
}

}  // namespace opfit::ops
