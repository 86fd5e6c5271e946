#include "rewrite/folding.hpp"
#include "transforms/engine.hpp"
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

}  // namespace

const Pattern& expand_weights() {
  static const Pattern pattern{
      .name = "expand-weights",
      .summary = "Expands sparse weights, and float16 or quantised weights behind a DEQUANTIZE, into plain constants",
      .ops = {Op::DEQUANTIZE, Op::DENSIFY, Op::FULLY_CONNECTED, Op::CONV_2D, Op::DEPTHWISE_CONV_2D},
      .apply = rewrite_stored_weights};
  return pattern;
}

}  // namespace opfit::transforms
