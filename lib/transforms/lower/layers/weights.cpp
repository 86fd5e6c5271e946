#include "ops/weights.hpp"

#include "rewrite/folding.hpp"
#include "transforms/builders/quantized.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

// DEQUANTIZE(constant), DENSIFY(constant)  ->  constant
// OP(x, sparse constant)                   ->  OP(x, DENSIFY(sparse constant))
Outcome rewrite_stored_weights(const Node& node, Builder& b) {
  if (node.op == Op::DEQUANTIZE || node.op == Op::DENSIFY)
    return is_stored_weight(node.output()) ? b.replace(b.constant(expanded_value(node.output()))) : no_match();
  Tensors inputs = node.inputs();
  const Tensor* weights = node.input(1);
  if (!weights->is_constant() || !weights->annotations || !weights->annotations->sparsity) return no_match();
  inputs[1] = b.make(Op::DENSIFY, {inputs[1]});
  return b.replace(b.remake(node, inputs));
}

// OP(x, int4 weights)  ->  OP(x, the same values as int8)
Outcome rewrite_packed_weights(const Node& node, Builder& b) {
  Tensors inputs = node.inputs();
  Tensor*& weights = inputs.at(1);
  if (node.op == Op::EMBEDDING_LOOKUP && ops::blocks_of(*weights) != nullptr) {
    weights = dequantized(b, weights);
  } else {
    if (!has_packed_values(weights)) return no_match();
    std::vector<int8_t> values(weights->shape().elements());
    ops::unpack(weights->dtype(), weights->data.data(), values);
    weights = b.constant({{DType::INT8, weights->shape(), weights->quant()}, Bytes::of(std::move(values))});
  }
  return b.replace(b.remake(node, inputs));
}

}  // namespace

const Pattern& widen_weights() {
  static const Pattern pattern{
      .name = "widen-weights",
      .summary = "Stores int4 or int2 weights as int8, and a blockwise embedding table as float32",
      .ops = {Op::CONV_2D, Op::DEPTHWISE_CONV_2D, Op::FULLY_CONNECTED, Op::EMBEDDING_LOOKUP},
      .apply = rewrite_packed_weights};
  return pattern;
}

const Pattern& expand_weights() {
  static const Pattern pattern{
      .name = "expand-weights",
      .summary = "Expands sparse weights, and float16 or quantised weights behind a DEQUANTIZE, into plain constants",
      .ops = {Op::DEQUANTIZE, Op::DENSIFY, Op::FULLY_CONNECTED, Op::CONV_2D, Op::DEPTHWISE_CONV_2D},
      .apply = rewrite_stored_weights};
  return pattern;
}

}  // namespace opfit::transforms
