#include <cmath>

#include "transforms/builders/floats.hpp"
#include "transforms/builders/quantized.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {

// RELU6(x) to another scale  ->  RELU6(QUANTIZE(x))
DEFINE_PATTERN(requantize_before_clamp,
               "Moves the change of scale in a RELU6 or RELU_N1_TO_1 into a QUANTIZE before it",
               .exactness = Exactness::within_rounding, .ops = {Op::RELU6, Op::RELU_N1_TO_1}) {
  if (!node.input()->type.is_quantized() || node.input()->quant() == node.output()->quant()) return no_match();
  return b.replace(b.remake(node, {b.make(Op::QUANTIZE, {node.input()}, {}, Result::like(node.output()))}));
}

// RELU(q) -> ADD(q, 0) with RELU fused
DEFINE_PATTERN(quantized_clamp_as_add,
               "Fuses an 8-bit RELU, RELU6 or RELU_N1_TO_1 that keeps its scale into an ADD of zero",
               .ops = {Op::RELU, Op::RELU6, Op::RELU_N1_TO_1}) {
  Tensor* x = node.input();
  if (!is_all_quantized_bytes(node) || x->quant() != node.output()->quant()) return no_match();

  const double top = (node.op == Op::RELU6 ? 6.0 : 1.0) / x->quant().scale();
  if (node.op != Op::RELU && top < 256 && std::abs(top - std::floor(top) - 0.5) < 1e-3)
    return decline("its limit lies halfway between two quantised values, which backends round differently");
  Tensor* zero = b.constant(Array::of_integers(x->type.with_shape({}), {x->quant().zero_point()}));
  return b.replace(b.make(Op::ADD, {x, zero}, {{opt::fused_activation_function, activation_of(node.op)}}));
}

DEFINE_PATTERN(clamp_from_extremes, "Replaces RELU_N1_TO_1 or RELU_0_TO_1 with MAXIMUM and MINIMUM",
               .exactness = Exactness::finite_inputs, .ops = {Op::RELU_N1_TO_1, Op::RELU_0_TO_1}) {
  require_static_floats(node);
  Tensor* raised = b.make(Op::MAXIMUM, {node.input(), b.scalar(node.op == Op::RELU_N1_TO_1 ? -1 : 0)});
  return b.replace(b.make(Op::MINIMUM, {raised, b.scalar(1)}));
}

// Scales the positive and the negative values to the range of RELU6, and back. Shifting instead would round small
// values away.
DEFINE_PATTERN(clamp_from_relu6, "Replaces RELU_N1_TO_1 or RELU_0_TO_1 with RELU6 of a scaled input, scaled back",
               .exactness = Exactness::within_rounding, .ops = {Op::RELU_N1_TO_1, Op::RELU_0_TO_1}) {
  require_static_floats(node);
  const auto half = [&](float gain) { return times(b, b.make(Op::RELU6, {times(b, node.input(), gain)}), 1 / gain); };
  Tensor* upper = half(6);
  return b.replace(node.op == Op::RELU_N1_TO_1 ? b.add(upper, half(-6)) : upper);
}

// PRELU(x, alpha)  ->  RELU(x) + RELU(x * -1) * -alpha
DEFINE_PATTERN(prelu_from_relu,
               "Replaces PRELU with a weighted sum of two RELUs, or with LEAKY_RELU if it has one slope",
               .exactness = Exactness::finite_inputs, .ops = {Op::PRELU}) {
  require_static_floats(node);
  Tensor* x = node.input();
  Tensor* alpha = node.input(In::rhs);
  if (alpha->is_plain_constant() && alpha->shape().elements() == 1 && x->shape() == node.output()->shape())
    return b.replace(b.make(Op::LEAKY_RELU, {x}, {{opt::alpha, alpha->value().reals().front()}}));
  Tensor* below = b.make(Op::RELU, {times(b, x, -1)});
  Tensor* sloped = b.mul(below, times(b, alpha, -1));
  return b.replace(b.add(sloped, b.make(Op::RELU, {x})));
}

// HARD_SWISH(x)  ->  x * (RELU6(x + 3) * (1 / 6))
DEFINE_PATTERN(hard_swish_from_relu6, "Replaces HARD_SWISH with x * RELU6(x + 3) / 6",
               .exactness = Exactness::within_rounding, .ops = {Op::HARD_SWISH}) {
  require_static_floats(node);
  Tensor* x = node.input();
  return b.replace(b.mul(x, times(b, b.make(Op::RELU6, {plus(b, x, 3)}), 1.0F / 6)));
}

// TANH(x)  ->  LOGISTIC(x * 2) * 2 - 1
DEFINE_PATTERN(tanh_from_logistic, "Replaces TANH with 2 * LOGISTIC(2x) - 1", .exactness = Exactness::within_rounding,
               .ops = {Op::TANH}) {
  require_static_floats(node);
  return b.replace(plus(b, times(b, b.make(Op::LOGISTIC, {times(b, node.input(), 2)}), 2), -1));
}

}  // namespace opfit::transforms
