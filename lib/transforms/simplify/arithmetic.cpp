// Removes arithmetic that changes nothing.
#include "transforms/builders/quantized.hpp"
#include "transforms/patterns.hpp"
#include "transforms/simplify/matching.hpp"

namespace opfit::transforms {

// MUL(x, BROADCAST_TO(y)) or MUL(x, FILL(y))  ->  MUL(x, y)
DEFINE_PATTERN(drop_broadcast, "Removes a BROADCAST_TO or FILL before arithmetic that broadcasts anyway",
               .ops = {Op::ADD, Op::SUB, Op::MUL, Op::DIV, Op::MAXIMUM, Op::MINIMUM}) {
  for (const size_t i : {0, 1}) {
    const Node* spread = node.input(i)->producer();
    if (spread == nullptr || (spread->op != Op::BROADCAST_TO && spread->op != Op::FILL)) continue;
    Tensors inputs = node.inputs();
    inputs[i] = spread->input(In::data);
    if (!has_known_input_shapes(node) || !has_known_shape(*inputs[i]) || inputs[i]->quant() != node.input(i)->quant())
      continue;
    if (node.output()->rank() <= 4 && broadcast(inputs[0]->shape(), inputs[1]->shape()) == node.output()->shape())
      return b.replace(b.remake(node, inputs));
  }
  return no_match();
}

// x + 0, x - 0, x * 1, x / 1  ->  x
DEFINE_PATTERN(remove_identity, "Removes a float addition of 0, or multiplication by 1",
               .exactness = Exactness::finite_inputs, .ops = {Op::ADD, Op::SUB, Op::MUL, Op::DIV}) {
  if (node.options.activation() != Activation::NONE) return no_match();
  const double neutral = node.op == Op::ADD || node.op == Op::SUB ? 0 : 1;
  for (size_t i = node.op == Op::ADD || node.op == Op::MUL ? 0 : 1; i < 2; ++i) {
    const Tensor* constant = node.input(i);
    Tensor* x = node.input(1 - i);
    if (!is_float_constant(constant) || load_real(DType::FLOAT32, constant->data.data(), 0) != neutral) continue;
    const bool keeps_shape =
        constant->shape().elements() == 1 || (has_known_shape(*x) && x->shape() == node.output()->shape());
    if (keeps_shape && std::ranges::all_of(constant->value().reals(), [&](double value) { return value == neutral; }))
      return replace_if_same_rank(node, b, x);
  }
  return no_match();
}

// QUANTIZE(DEQUANTIZE(q)) or QUANTIZE(q), to the type that q has  ->  q
DEFINE_PATTERN(remove_requantization,
               "Removes a QUANTIZE, and any DEQUANTIZE before it, that gives back the same 8-bit values",
               .ops = {Op::QUANTIZE}) {
  Tensor* x = node.input();
  if (x->producer() != nullptr && x->producer()->op == Op::DEQUANTIZE) x = x->producer()->input();
  const bool is_same = x->dtype() == node.output()->dtype() && x->quant() == node.output()->quant();
  return is_same && is_quantized_byte(x) ? b.replace(x) : no_match();
}

}  // namespace opfit::transforms
