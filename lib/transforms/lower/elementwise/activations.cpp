#include "transforms/builders/floats.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {

// RELU6(x) to another scale  ->  RELU6(QUANTIZE(x))
DEFINE_PATTERN(requantize_before_clamp,
               "Moves the change of scale in a RELU6 or RELU_N1_TO_1 into a QUANTIZE before it",
               .exactness = Exactness::within_rounding, .ops = {Op::RELU6, Op::RELU_N1_TO_1}) {
  if (!node.input()->type.is_quantized() || node.input()->quant() == node.output()->quant()) return no_match();
  return b.replace(b.remake(node, {b.make(Op::QUANTIZE, {node.input()}, {}, Result::like(node.output()))}));
}

// PRELU(x, alpha)  ->  RELU(x) + RELU(x * -1) * -alpha
DEFINE_PATTERN(prelu_from_relu,
               "Replaces PRELU with a weighted sum of two RELUs, or with LEAKY_RELU if it has one slope",
               .exactness = Exactness::finite_inputs, .ops = {Op::PRELU}) {
  require_static_floats(node);
  Tensor* x = node.input(0);
  Tensor* alpha = node.input(1);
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

// Scales each half of the range to RELU6's range, and back. Shifting instead would round small values away.
DEFINE_PATTERN(clamp_from_relu6, "Replaces RELU_N1_TO_1 or RELU_0_TO_1 with RELU6 of a scaled input, scaled back",
               .exactness = Exactness::within_rounding, .ops = {Op::RELU_N1_TO_1, Op::RELU_0_TO_1}) {
  require_static_floats(node);
  const auto half = [&](float stretch) {
    return times(b, b.make(Op::RELU6, {times(b, node.input(), stretch)}), 1 / stretch);
  };
  Tensor* upper = half(6);
  return b.replace(node.op == Op::RELU_N1_TO_1 ? b.add(upper, half(-6)) : upper);
}

DEFINE_PATTERN(clamp_from_extremes, "Replaces RELU_N1_TO_1 or RELU_0_TO_1 with MAXIMUM and MINIMUM",
               .exactness = Exactness::finite_inputs, .ops = {Op::RELU_N1_TO_1, Op::RELU_0_TO_1}) {
  require_static_floats(node);
  Tensor* raised = b.make(Op::MAXIMUM, {node.input(), b.scalar(node.op == Op::RELU_N1_TO_1 ? -1 : 0)});
  return b.replace(b.make(Op::MINIMUM, {raised, b.scalar(1)}));
}

DEFINE_PATTERN(softmax_beta_as_mul, "Replaces the beta of a SOFTMAX with a MUL before it",
               .exactness = Exactness::within_rounding, .ops = {Op::SOFTMAX}) {
  const float beta = node.options[opt::beta];
  if (beta == 1) return no_match();
  require_static_floats(node);
  return b.replace(b.remake(node, {times(b, node.input(), beta)}, {{opt::beta, 1.0F}}));
}

}  // namespace opfit::transforms
