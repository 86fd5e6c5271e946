// TensorFlow's functions of real numbers, from builtins that most backends have.
#include "ops/custom/functions.hpp"

#include <span>

#include "transforms/builders/floats.hpp"
#include "transforms/builders/indices.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

// Float arithmetic that adds operators to the graph. Each step is a statement or a left operand, so their order is
// fixed.
struct Real {
  Builder& b;
  Tensor* tensor;

  Real then(Op op) const { return {b, b.make(op, {tensor})}; }
  Real then(Op op, const Real& other) const { return {b, b.make(op, {tensor, other.tensor})}; }
  Real then(Op op, double number) const { return then(op, constant(number)); }
  Real constant(double number) const { return {b, b.scalar(static_cast<float>(number))}; }

  Real operator+(const auto& other) const { return then(Op::ADD, other); }
  Real operator-(const auto& other) const { return then(Op::SUB, other); }
  Real operator*(const auto& other) const { return then(Op::MUL, other); }
  Real operator/(const auto& other) const { return then(Op::DIV, other); }
  Real taken_from(double number) const { return constant(number) - *this; }
  Real within(double limit) const { return then(Op::MAXIMUM, -limit).then(Op::MINIMUM, limit); }
};

// x * (c0 + c1 x^2 + c2 x^4 + ...)
Real odd_polynomial(const Real& x, std::span<const double> coefficients) {
  const Real square = x * x;
  Tensor* sum = (square * coefficients.back()).tensor;
  for (size_t i = coefficients.size() - 2; i > 0; --i) sum = ((Real{x.b, sum} + coefficients[i]) * square).tensor;
  return (Real{x.b, sum} + coefficients[0]) * x;
}

// The coefficients are a minimax fit of atanh(erf(x)) up to 4, where erf rounds to 1.
Real real_erf(const Real& x) {
  constexpr std::array fit{1.12837927,    0.102769055,    -1.91826415e-4, -6.19790155e-4,
                           8.76401446e-5, -5.66908268e-6, 1.41897326e-7};
  if (!x.b.float_format().is_narrow()) return odd_polynomial(x.within(4), fit).then(Op::TANH);
  // The last coefficients are too small for float16, unless the argument is halved.
  std::array scaled = fit;
  for (int i = 0; i < std::ssize(scaled); ++i) scaled[i] = std::ldexp(scaled[i], 2 * i + 1);
  return odd_polynomial(x.within(4) * 0.5, scaled).then(Op::TANH);
}

Real tangent_of_half_angle(const Real& t) { return t / ((t * t + 1).then(Op::SQRT) + 1); }

// Three halvings bring the tangent below 0.2, where five terms of the series are enough.
Real real_atan(const Real& x) {
  constexpr std::array series{8.0, -8.0 / 3, 8.0 / 5, -8.0 / 7, 8.0 / 9};
  const auto first_halving = [&] {
    if (!x.b.float_format().is_narrow()) return tangent_of_half_angle(x.within(1e10));
    // With max(|x|, 1) taken out, so that the square cannot overflow.
    const Real bounded = x.within(x.b.float_format().max);
    const Real unit = x.constant(1) / bounded.then(Op::ABS).then(Op::MAXIMUM, 1), part = bounded.within(1);
    const Real square = part * part;
    return part / ((square + unit * unit).then(Op::SQRT) + unit);
  };
  return odd_polynomial(tangent_of_half_angle(tangent_of_half_angle(first_halving())), series);
}

// (1 + x) / (1 - x)
Real odds_of(const Real& x) {
  const Real above = x + 1;
  return above / x.taken_from(1);
}

Real real_asin(const Real& x) {
  const Real above = x + 1;
  return real_atan(x / ((above * x.taken_from(1)).then(Op::SQRT) + 1)) * 2;
}

Real real_acos(const Real& x) { return real_atan(odds_of(x * -1).then(Op::SQRT)) * 2; }
Real real_erfc(const Real& x) { return real_erf(x).taken_from(1); }
Real real_atanh(const Real& x) { return odds_of(x).then(Op::LOG) * 0.5; }
Real real_log1p(const Real& x) { return (x + 1).then(Op::LOG); }
Real real_reciprocal(const Real& x) { return x.constant(1) / x; }
Real real_softsign(const Real& x) { return x / (x.then(Op::ABS) + 1); }

Real real_tan(const Real& x) {
  const Real sine = x.then(Op::SIN);
  return sine / x.then(Op::COS);
}

// e^(|x| / 2) is squared last, so nothing overflows before the result does.
Real real_cosh(const Real& x) {
  const Real root = (x.then(Op::ABS) * 0.5).then(Op::EXP);
  const Real half = root * 0.5 * root;
  return half + half.constant(0.25) / half;
}

Real real_sinh(const Real& x) {
  const Real cosh = real_cosh(x);
  return cosh * x.then(Op::TANH);
}

Real real_expm1(const Real& x) {
  const Real sum = x.then(Op::EXP) + 1;
  return sum * (x * 0.5).then(Op::TANH);
}

// log(|x| + sqrt(x^2 + 1)), with max(|x|, 1) taken out so that the square cannot overflow.
Real real_asinh(const Real& x) {
  const Real size = x.then(Op::ABS), scale = size.then(Op::MAXIMUM, 1);
  const Real part = size / scale, unit = real_reciprocal(scale), square = part * part;
  const Real rest = ((square + unit * unit).then(Op::SQRT) + part).then(Op::LOG);
  const Real result = rest + scale.then(Op::LOG);
  return result * (x / size.then(Op::MAXIMUM, std::max(1e-30F, x.b.float_format().min_normal)));
}

Real real_acosh(const Real& x) {
  const Real below = (x - 1) / x;
  const Real rest = real_log1p((below * ((x + 1) / x)).then(Op::SQRT));
  return rest + x.then(Op::LOG);
}

Real real_softplus(const Real& x) {
  const Real rest = real_log1p((x.then(Op::ABS) * -1).then(Op::EXP));
  return rest + x.then(Op::RELU);
}

Real real_selu(const Real& x) {
  const Real negative = x.then(Op::MINIMUM, 0).then(Op::ELU) * (ops::selu_scale * ops::selu_alpha);
  return negative + x.then(Op::RELU) * ops::selu_scale;
}

Outcome replace_function(Real (*function)(const Real&), const Node& node, Builder& b) {
  const DType dtype = node.input()->dtype();
  if (dtype != DType::FLOAT32 && dtype != DType::FLOAT16)
    return decline("it works on float32 and float16, not ", dtype);
  const Real x{b, b.cast(node.input(), DType::FLOAT32)};
  return b.replace(b.cast(function(x).tensor, dtype));
}

}  // namespace

#define DEFINE_FUNCTION(id, kind, summary)                                                      \
  DEFINE_PATTERN(id, summary, .exactness = Exactness::within_rounding, .custom_kind = (kind)) { \
    return replace_function(real_##id, node, b);                                                \
  }
DEFINE_FUNCTION(acos, "Acos", "Replaces Acos with an arctangent series")
DEFINE_FUNCTION(acosh, "Acosh", "Replaces Acosh with LOG and SQRT")
DEFINE_FUNCTION(asin, "Asin", "Replaces Asin with an arctangent series")
DEFINE_FUNCTION(asinh, "Asinh", "Replaces Asinh with LOG and SQRT")
DEFINE_FUNCTION(atan, "Atan", "Replaces Atan with halved angles and a series")
DEFINE_FUNCTION(atanh, "Atanh", "Replaces Atanh with LOG and DIV")
DEFINE_FUNCTION(cosh, "Cosh", "Replaces Cosh with EXP")
DEFINE_FUNCTION(erf, "Erf", "Replaces Erf with TANH of a polynomial")
DEFINE_FUNCTION(erfc, "Erfc", "Replaces Erfc with TANH of a polynomial")
DEFINE_FUNCTION(expm1, "Expm1", "Replaces Expm1 with EXP and TANH")
DEFINE_FUNCTION(log1p, "Log1p", "Replaces Log1p with LOG")
DEFINE_FUNCTION(reciprocal, "Reciprocal", "Replaces Reciprocal with DIV")
DEFINE_FUNCTION(selu, "Selu", "Replaces Selu with ELU and RELU")
DEFINE_FUNCTION(sinh, "Sinh", "Replaces Sinh with EXP and TANH")
DEFINE_FUNCTION(softplus, "Softplus", "Replaces Softplus with LOG, EXP and RELU")
DEFINE_FUNCTION(softsign, "Softsign", "Replaces Softsign with ABS and DIV")
DEFINE_FUNCTION(tan, "Tan", "Replaces Tan with SIN and COS")
#undef DEFINE_FUNCTION

// Cumprod(x)  ->  x times itself shifted by 1, that times itself shifted by 2, and so on
DEFINE_PATTERN(cumprod_by_doubling, "Replaces Cumprod of n values with log2(n) shifts and MULs",
               .exactness = Exactness::within_rounding, .custom_kind = "Cumprod") {
  Tensor* x = node.input();
  const DType dtype = x->dtype();
  if (dtype != DType::FLOAT32 && dtype != DType::INT32) return decline("it works on float32 and int32, not ", dtype);
  const int axis = constant_axis(node);
  if (x->is_dynamic(axis) || x->shape().elements() == 0) return decline("the axis is dynamic, or the input is empty");
  const Dim length = x->shape()[axis];
  const int along = x->rank() > 4 ? 1 : axis;
  if (x->rank() > 4) {
    require_static_operands(node);
    x = b.reshape(x, x->shape().around(axis));
  }
  const bool reverses = node.options[opt::reverse];
  const auto shifted = [&](Dim distance) {
    Integers paddings(2 * x->shape().size());
    paddings[2 * along + (reverses ? 1 : 0)] = distance;
    Tensor* padded =
        b.make(Op::PADV2, {x, b.int32s(paddings, {x->rank(), 2}), b.constant(Array::of_reals({dtype}, {1}))});
    return b.slice(padded, along, reverses ? distance : 0, length);
  };
  if (node.options[opt::exclusive]) x = shifted(1);
  for (Dim distance = 1; distance < length; distance *= 2) x = b.mul(x, shifted(distance));
  return b.replace(node.input()->rank() > 4 ? b.reshape(x, node.input()->shape()) : x);
}

// GELU(x)  ->  x * (1 + erf(x / sqrt(2))) / 2, or with TANH in place of erf
DEFINE_PATTERN(gelu_from_tanh, "Replaces GELU with a polynomial and TANH", .exactness = Exactness::within_rounding,
               .ops = {Op::GELU}) {
  if (node.input()->dtype() != DType::FLOAT32) return no_match();
  const Real x{b, node.input()};
  constexpr std::array cubic{0.7978845608028654, 0.7978845608028654 * 0.044715};
  const Real sign = node.options[opt::approximate] ? odd_polynomial(x.within(10), cubic).then(Op::TANH)
                                                   : real_erf(x * 0.7071067811865476);
  return b.replace(((sign * 0.5 + 0.5) * x).tensor);
}

}  // namespace opfit::transforms
