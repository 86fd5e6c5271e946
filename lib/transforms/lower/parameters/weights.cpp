// Stores packed, sparse or quantised constants in a plainer form.
#include "ops/weights.hpp"

#include <algorithm>

#include "rewrite/folding.hpp"
#include "transforms/builders/quantized.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

// What a chain of RESHAPEs and TRANSPOSEs makes of stored weights, as a plain constant. Null for any other tensor.
Tensor* expanded_weights(Builder& b, Tensor* x, int max_depth = 4) {
  if (is_stored_weight(x)) return x->producer() != nullptr ? b.constant(expanded_value(x)) : x;
  const Node* move = x->producer();
  if (move == nullptr || (move->op != Op::RESHAPE && move->op != Op::TRANSPOSE) || max_depth == 0) return nullptr;
  Tensor* source = expanded_weights(b, move->input(), max_depth - 1);
  Tensor* moved = source != nullptr ? b.remake(*move, {{In::data, source}}).front() : nullptr;
  return moved != nullptr && moved->is_constant() ? moved : nullptr;
}

}  // namespace

// OP(x, int4 weights)  ->  OP(x, the same values as int8)
DEFINE_PATTERN(widen_weights, "Stores int4 or int2 weights as int8, and a blockwise embedding table as float32",
               .ops = {Op::CONV_2D, Op::DEPTHWISE_CONV_2D, Op::FULLY_CONNECTED, Op::EMBEDDING_LOOKUP}) {
  const In name = node.op == Op::EMBEDDING_LOOKUP ? In::data : In::weights;
  Tensor* weights = node.input(name);
  if (node.op == Op::EMBEDDING_LOOKUP && ops::blocks_of(*weights) != nullptr)
    return b.replace(b.remake(node, {{name, dequantized(b, weights)}}));
  if (!has_packed_values(weights)) return no_match();
  std::vector<int8_t> values(weights->shape().elements());
  ops::unpack(weights->dtype(), weights->data.data(), values);
  weights = b.constant({{DType::INT8, weights->shape(), weights->quant()}, Bytes::of(std::move(values))});
  return b.replace(b.remake(node, {{name, weights}}));
}

// DEQUANTIZE(constant), DENSIFY(constant)  ->  constant
// OP(x, sparse constant)                   ->  OP(x, DENSIFY(sparse constant))
DEFINE_PATTERN(expand_weights,
               "Expands sparse weights, and float16 or quantised weights behind a DEQUANTIZE, into plain constants",
               .ops = {Op::DEQUANTIZE, Op::DENSIFY, Op::FULLY_CONNECTED, Op::CONV_2D, Op::DEPTHWISE_CONV_2D}) {
  if (node.op == Op::DEQUANTIZE || node.op == Op::DENSIFY)
    return is_stored_weight(node.output()) ? b.replace(b.constant(expanded_value(node.output()))) : no_match();
  Tensor* weights = node.input(In::weights);
  if (!weights->is_constant() || !weights->annotations || !weights->annotations->sparsity) return no_match();
  return b.replace(b.remake(node, {{In::weights, b.make(Op::DENSIFY, {weights})}}));
}

// OP(x, DEQUANTIZE(constant))  ->  OP(x, constant)
DEFINE_PATTERN(expand_operands, "Replaces the float16 or sparse constants that one operator reads with plain ones") {
  if (node.op == Op::DEQUANTIZE || node.op == Op::CUSTOM || ops::find_definition(node) == nullptr) return no_match();
  Tensors inputs = node.inputs();
  for (Tensor*& input : inputs)
    if (Tensor* expanded = input != nullptr && input->producer() != nullptr ? expanded_weights(b, input) : nullptr)
      input = expanded;
  return inputs == node.inputs() ? no_match() : b.replace(b.remake(node, inputs));
}

// OP(float x, int8 weights)  ->  OP(x, float weights)
DEFINE_PATTERN(
    dequantize_weights,
    "Converts the weights of a dynamic-range operator to float32, so its input is no longer rounded to 8 bits",
    .exactness = Exactness::approximate, .effects = {.drops_input_rounding = true},
    .ops = {Op::CONV_2D, Op::DEPTHWISE_CONV_2D, Op::TRANSPOSE_CONV, Op::FULLY_CONNECTED, Op::BATCH_MATMUL}) {
  const In name = node.op == Op::BATCH_MATMUL ? In::rhs : In::weights;
  Tensor* weights = node.input(name);
  const bool is_quantized = weights->type.is_quantized() || ops::blocks_of(*weights) != nullptr;
  if (node.output()->dtype() != DType::FLOAT32 || !is_quantized) return no_match();
  if (weights->dtype() != DType::INT8 && !ops::is_packed(weights->dtype()))
    return decline("the weights are ", weights->dtype());
  if (std::ranges::any_of(weights->quant().zero_points, [](int64_t zero_point) { return zero_point != 0; }))
    return decline("the weights have a zero point other than 0");
  return b.replace(b.remake(node, {{name, dequantized(b, weights)}}));
}

}  // namespace opfit::transforms
