#include <cmath>

#include "rewrite/folding.hpp"
#include "transforms/builders/floats.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

Settings activation_setting(const Node& node) { return {{opt::fused_activation_function, node.options.activation()}}; }

}  // namespace

// a - b  ->  a + b * -1
DEFINE_PATTERN(sub_as_add, "Replaces SUB with ADD of the second operand times -1",
               .exactness = Exactness::finite_inputs, .ops = {Op::SUB}) {
  require_static_floats(node);
  return b.replace(b.make(Op::ADD, {node.input(0), times(b, node.input(1), -1)}, activation_setting(node)));
}

// x + c  ->  x - (-c)
DEFINE_PATTERN(add_as_sub, "Replaces ADD of one float constant with SUB of its negative", .ops = {Op::ADD}) {
  const int side = is_stored_weight(node.input(1)) ? 1 : 0;
  const Tensor* term = node.input(side);
  if (term->dtype() != DType::FLOAT32 || !is_stored_weight(term) || term->shape().elements() != 1) return no_match();
  Tensor* negated = b.floats({-static_cast<float>(expanded_value(term).reals().at(0))}, term->shape());
  return b.replace(b.make(Op::SUB, {node.input(1 - side), negated}, activation_setting(node)));
}

DEFINE_PATTERN(neg_as_mul, "Replaces NEG with MUL by -1", .exactness = Exactness::finite_inputs, .ops = {Op::NEG}) {
  require_static_floats(node);
  return b.replace(times(b, node.input(), -1));
}

// x / c  ->  x * (1 / c)
DEFINE_PATTERN(div_as_mul, "Replaces DIV by a constant with MUL by its reciprocal",
               .exactness = Exactness::within_rounding, .ops = {Op::DIV}) {
  require_static_floats(node);
  if (!is_stored_weight(node.input(1))) return decline("the divisor is computed");
  const Array divisors = expanded_value(node.input(1));
  std::vector<float> factors;
  for (const double divisor : divisors.reals()) {
    if (divisor == 0 || !std::isnormal(1 / static_cast<float>(divisor)))
      return decline("float32 cannot hold the reciprocal of ", divisor);
    factors.push_back(1 / static_cast<float>(divisor));
  }
  return b.replace(
      b.make(Op::MUL, {node.input(), b.floats(std::move(factors), divisors.type.shape)}, activation_setting(node)));
}

DEFINE_PATTERN(square_as_mul, "Replaces SQUARE or SQUARED_DIFFERENCE with MUL of a value by itself",
               .exactness = Exactness::finite_inputs, .ops = {Op::SQUARE, Op::SQUARED_DIFFERENCE}) {
  require_static_floats(node);
  Tensor* x = node.op == Op::SQUARE ? node.input() : b.make(Op::SUB, node.inputs());
  return b.replace(b.mul(x, x));
}

// |x|  ->  LEAKY_RELU(x) with a slope of -1
DEFINE_PATTERN(abs_as_leaky_relu, "Replaces ABS with a LEAKY_RELU of slope -1", .exactness = Exactness::finite_inputs,
               .ops = {Op::ABS}) {
  require_static_floats(node);
  return b.replace(b.make(Op::LEAKY_RELU, {node.input()}, {{opt::alpha, -1.0F}}));
}

}  // namespace opfit::transforms
