#include "transforms/builders/matrices.hpp"
#include "transforms/builders/quantized.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {

// SVDF(x, features, time, no bias, state)  ->  the same with a bias of zeros
DEFINE_PATTERN(explicit_svdf_bias, "Gives an SVDF without a bias one of zeros", .ops = {Op::SVDF}) {
  if (node.optional_input(In::bias) != nullptr) return no_match();
  const Tensor* time = node.input(In::time_weights);
  const Tensor* state = node.input(In::state);
  Type type{DType::FLOAT32, {node.output()->shape()[1]}};
  if (node.input()->dtype() != DType::FLOAT32)
    type = {DType::INT32, type.shape, Quantization::per_tensor(state->quant().scale() * time->quant().scale(), 0)};
  require(type.shape[0] <= largest_new_constant, "it has ", type.shape[0], " units");
  return b.replace(b.remake(node, {{In::bias, b.constant(Array::of_integers(type, Integers(type.shape[0])))}}));
}

// SVDF(float x, int8 weights)  ->  SVDF(x, float weights)
DEFINE_PATTERN(dequantize_svdf_weights,
               "Converts the weights of a dynamic-range SVDF to float32, so its input is no longer rounded to 8 bits",
               .exactness = Exactness::approximate, .effects = {.drops_input_rounding = true}, .ops = {Op::SVDF}) {
  if (node.input()->dtype() != DType::FLOAT32 || node.input(In::weights)->dtype() != DType::INT8) return no_match();
  Tensors inputs = node.inputs();
  for (const In weights : {In::weights, In::time_weights}) {
    if (node.input(weights)->quant().zero_point() != 0) return decline("the weights have a zero point other than 0");
    inputs[node.position(weights)] = dequantized(b, node.input(weights));
  }
  return b.replace(b.remake(node, inputs));
}

}  // namespace opfit::transforms
