#include <algorithm>
#include <cmath>
#include <span>

#include "rewrite/folding.hpp"
#include "transforms/builders/floats.hpp"
#include "transforms/builders/windows.hpp"
#include "transforms/lower/types/value_range.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

Settings activation_setting(const Node& node) { return {{opt::fused_activation_function, node.options.activation()}}; }

}  // namespace

// x + c  ->  x - (-c)
DEFINE_PATTERN(add_as_sub, "Replaces ADD of one float constant with SUB of its negative", .ops = {Op::ADD}) {
  const int side = is_stored_weight(node.input(In::rhs)) ? 1 : 0;
  const Tensor* term = node.input(side);
  if (term->dtype() != DType::FLOAT32 || !is_stored_weight(term) || term->shape().elements() != 1) return no_match();
  Tensor* negated = b.floats({-static_cast<float>(expanded_value(term).reals().at(0))}, term->shape());
  return b.replace(b.make(Op::SUB, {node.input(1 - side), negated}, activation_setting(node)));
}

DEFINE_PATTERN(add_n_as_adds, "Replaces ADD_N with a chain of ADDs", .exactness = Exactness::within_rounding,
               .ops = {Op::ADD_N}) {
  if (node.output()->type.is_quantized()) return no_match();
  Tensor* sum = node.input();
  for (Tensor* term : std::span(node.inputs()).subspan(1)) sum = b.add(sum, term);
  return b.replace(sum);
}

// a - b  ->  a + b * -1
DEFINE_PATTERN(sub_as_add, "Replaces SUB with ADD of the second operand times -1",
               .exactness = Exactness::finite_inputs, .ops = {Op::SUB}) {
  require_static_floats(node);
  return b.replace(b.make(Op::ADD, {node.input(In::lhs), times(b, node.input(In::rhs), -1)}, activation_setting(node)));
}

// x / c  ->  x * (1 / c)
DEFINE_PATTERN(div_as_mul, "Replaces DIV by a constant with MUL by its reciprocal",
               .exactness = Exactness::within_rounding, .ops = {Op::DIV}) {
  require_static_floats(node);
  if (!is_stored_weight(node.input(In::rhs))) return decline("the divisor is computed");
  const Array divisors = expanded_value(node.input(In::rhs));
  std::vector<float> factors;
  for (const double divisor : divisors.reals()) {
    if (divisor == 0 || !std::isnormal(1 / static_cast<float>(divisor)))
      return decline("float32 cannot hold the reciprocal of ", divisor);
    factors.push_back(1 / static_cast<float>(divisor));
  }
  return b.replace(
      b.make(Op::MUL, {node.input(), b.floats(std::move(factors), divisors.type.shape)}, activation_setting(node)));
}

// DIV(a, b)  ->  q + (q < 0 and q * b != a), where q = FLOOR_DIV(a, b)
// For backends that round where TFLite truncates.
DEFINE_PATTERN(div_from_floor_div,
               "Replaces an int32 DIV with FLOOR_DIV, plus 1 where the quotient is negative and inexact",
               .ops = {Op::DIV}) {
  if (node.output()->dtype() != DType::INT32 || node.options.activation() != Activation::NONE) return no_match();
  Tensor* floored = b.make(Op::FLOOR_DIV, node.inputs());
  Tensor* is_negative = b.make(Op::LESS, {floored, b.int32(0)}, {}, DType::BOOL);
  Tensor* has_remainder =
      b.make(Op::NOT_EQUAL, {b.mul(floored, node.input(In::rhs)), node.input(In::lhs)}, {}, DType::BOOL);
  return b.replace(b.add(floored, b.cast(b.make(Op::LOGICAL_AND, {is_negative, has_remainder}), DType::INT32)));
}

// FLOOR_DIV(x, y)  ->  FLOOR(x / y)
// FLOOR_MOD(x, y)  ->  x - FLOOR(x / y) * y
DEFINE_PATTERN(floor_of_quotient,
               "Replaces a float FLOOR_DIV or FLOOR_MOD with DIV and FLOOR; a quotient can round up to a whole number",
               .exactness = Exactness::within_rounding, .ops = {Op::FLOOR_DIV, Op::FLOOR_MOD}) {
  if (node.output()->dtype() != DType::FLOAT32) return no_match();
  Tensor* quotient = b.make(Op::FLOOR, {b.make(Op::DIV, node.inputs())});
  if (node.op == Op::FLOOR_DIV) return b.replace(quotient);
  return b.replace(b.make(Op::SUB, {node.input(In::lhs), b.mul(quotient, node.input(In::rhs))}));
}

// FLOOR_MOD(x, n)  ->  x - FLOOR_DIV(x, n) * n
DEFINE_PATTERN(floor_mod_from_floor_div,
               "Replaces an int32 FLOOR_MOD with FLOOR_DIV, MUL and SUB if these cannot overflow",
               .ops = {Op::FLOOR_MOD}) {
  if (node.output()->dtype() != DType::INT32) return no_match();
  Tensor* multiple = b.mul(b.make(Op::FLOOR_DIV, node.inputs()), node.input(In::rhs));
  const auto range = multiple->producer() != nullptr ? true_range(*multiple->producer()) : std::nullopt;
  if (!range || !fits_int32(*range)) return decline("the multiple of the divisor may overflow int32");
  return b.replace(b.make(Op::SUB, {node.input(In::lhs), multiple}));
}

// POW(x, 3)  ->  x * x * x
DEFINE_PATTERN(pow_as_products, "Replaces POW with MULs for a whole exponent up to 8, and with a root for 0.5 and -0.5",
               .exactness = Exactness::within_rounding, .ops = {Op::POW}) {
  Tensor* x = node.input();
  const Tensor* exponent = node.input(In::rhs);
  if (x->dtype() != DType::FLOAT32 || !exponent->is_plain_constant() || exponent->shape().elements() != 1 ||
      exponent->rank() > x->rank())
    return no_match();
  const double power = exponent->value().real();
  if (std::abs(power) == 0.5) return b.replace(b.make(power > 0 ? Op::SQRT : Op::RSQRT, {x}));
  if (!(power >= 1 && power <= 8 && power == std::floor(power))) return decline("the exponent is ", power);
  Tensor* product = x;
  for (int factors = 1; factors < power; ++factors) product = b.mul(product, x);
  return b.replace(product);
}

DEFINE_PATTERN(square_as_mul, "Replaces SQUARE or SQUARED_DIFFERENCE with MUL of a value by itself",
               .exactness = Exactness::finite_inputs, .ops = {Op::SQUARE, Op::SQUARED_DIFFERENCE}) {
  require_static_floats(node);
  Tensor* x = node.op == Op::SQUARE ? node.input() : b.make(Op::SUB, node.inputs());
  return b.replace(b.mul(x, x));
}

// MAXIMUM(x, y)  ->  MAX_POOL_2D(x above y);  MINIMUM(x, y)  ->  -MAXIMUM(-x, -y)
DEFINE_PATTERN(extreme_as_pool,
               "Replaces MAXIMUM or MINIMUM with a max pooling over both operands, or with RELU if one is 0",
               .exactness = Exactness::finite_inputs, .ops = {Op::MAXIMUM, Op::MINIMUM}) {
  require_static_floats(node);
  const float sign = node.op == Op::MINIMUM ? -1 : 1;
  const Shape& shape = node.output()->shape();
  const size_t lead = node.input(In::lhs)->is_constant() ? 1 : 0;
  Tensor* x = repeated_to(b, times(b, node.input(lead), sign), shape);
  Tensor* y = times(b, node.input(1 - lead), sign);
  if (y->is_plain_constant() && std::ranges::all_of(y->value().reals(), [](double value) { return value == 0; }))
    return b.replace(times(b, b.make(Op::RELU, {x}), sign));

  y = y->is_constant() ? b.add(zeros_from(b, x, shape), y) : repeated_to(b, y, shape);
  const Dim channels = shape.empty() ? 1 : shape.back();
  const Shape row{1, 1, shape.elements() / channels, channels};
  Tensor* rows = b.concatenate({b.reshape(x, row), b.reshape(y, row)}, 1);
  return b.replace(b.reshape(times(b, pooled_over(b, Op::MAX_POOL_2D, rows, 2, 1), sign), shape));
}

DEFINE_PATTERN(floor_div_as_div, "Replaces an int32 FLOOR_DIV with DIV if neither operand can be negative",
               .ops = {Op::FLOOR_DIV}) {
  if (node.output()->dtype() != DType::INT32) return no_match();
  for (const Tensor* x : node.inputs())
    if (range_of(x).min < 0) return decline(in_quotes(x->name), " may be negative");
  return b.replace(b.make(Op::DIV, node.inputs()));
}

}  // namespace opfit::transforms
