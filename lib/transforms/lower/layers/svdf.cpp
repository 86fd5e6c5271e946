#include "transforms/builders/quantized.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {

// SVDF(x, features, time, no bias, state)  ->  the same with a bias of zeros
DEFINE_PATTERN(explicit_svdf_bias, "Gives an SVDF without a bias one of zeros", .ops = {Op::SVDF}) {
  if (node.optional_input(3) != nullptr) return no_match();
  Tensors inputs = node.inputs();
  const Tensor* time = node.input(2);
  const Tensor* state = node.input(4);
  Type type{DType::FLOAT32, {node.output()->shape()[1]}};
  if (node.input()->dtype() != DType::FLOAT32)
    type = {DType::INT32, type.shape, Quantization::per_tensor(state->quant().scale() * time->quant().scale(), 0)};
  require(type.shape[0] <= largest_new_constant, "it has ", type.shape[0], " units");
  inputs[3] = b.constant(Array::of_integers(type, Integers(type.shape[0])));
  return b.replace(b.remake(node, inputs));
}

// SVDF(float x, int8 weights)  ->  SVDF(x, float weights)
DEFINE_PATTERN(dequantize_svdf_weights,
               "Converts the weights of a dynamic-range SVDF to float32, so its input is no longer rounded to 8 bits",
               .exactness = Exactness::approximate, .effects = {.drops_input_rounding = true}, .ops = {Op::SVDF}) {
  if (node.input()->dtype() != DType::FLOAT32 || node.input(1)->dtype() != DType::INT8) return no_match();
  Tensors inputs = node.inputs();
  for (const size_t weights : {1, 2}) {
    if (node.input(weights)->quant().zero_point() != 0) return decline("the weights have a zero point other than 0");
    inputs[weights] = dequantized(b, inputs[weights]);
  }
  return b.replace(b.remake(node, inputs));
}

}  // namespace opfit::transforms
