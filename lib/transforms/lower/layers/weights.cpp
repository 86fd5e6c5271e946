#include "ops/weights.hpp"

#include <algorithm>

#include "rewrite/folding.hpp"
#include "runtime/interpreter.hpp"
#include "transforms/builders/quantized.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

// What a chain of RESHAPEs and TRANSPOSEs makes of stored weights, as a plain constant. Null for any other tensor.
Tensor* expanded_weights(Builder& b, Tensor* x, int max_depth = 4) {
  if (is_stored_weight(x)) return x->producer() != nullptr ? b.constant(expanded_value(x)) : x;
  const Node* move = x->producer();
  if (move == nullptr || (move->op != Op::RESHAPE && move->op != Op::TRANSPOSE) || max_depth == 0) return nullptr;
  Tensors inputs = move->inputs();
  inputs.at(0) = expanded_weights(b, move->input(), max_depth - 1);
  Tensor* moved = inputs[0] != nullptr ? b.remake(*move, inputs).front() : nullptr;
  return moved != nullptr && moved->is_constant() ? moved : nullptr;
}

}  // namespace

// OP(x, int4 weights)  ->  OP(x, the same values as int8)
DEFINE_PATTERN(widen_weights, "Stores int4 or int2 weights as int8, and a blockwise embedding table as float32",
               .ops = {Op::CONV_2D, Op::DEPTHWISE_CONV_2D, Op::FULLY_CONNECTED, Op::EMBEDDING_LOOKUP}) {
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

// DEQUANTIZE(constant), DENSIFY(constant)  ->  constant
// OP(x, sparse constant)                   ->  OP(x, DENSIFY(sparse constant))
DEFINE_PATTERN(expand_weights,
               "Expands sparse weights, and float16 or quantised weights behind a DEQUANTIZE, into plain constants",
               .ops = {Op::DEQUANTIZE, Op::DENSIFY, Op::FULLY_CONNECTED, Op::CONV_2D, Op::DEPTHWISE_CONV_2D}) {
  if (node.op == Op::DEQUANTIZE || node.op == Op::DENSIFY)
    return is_stored_weight(node.output()) ? b.replace(b.constant(expanded_value(node.output()))) : no_match();
  Tensors inputs = node.inputs();
  const Tensor* weights = node.input(1);
  if (!weights->is_constant() || !weights->annotations || !weights->annotations->sparsity) return no_match();
  inputs[1] = b.make(Op::DENSIFY, {inputs[1]});
  return b.replace(b.remake(node, inputs));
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

DEFINE_PATTERN(expand_constant,
               "Stores the result of a FILL, TILE or BROADCAST_TO of constants, even if the file grows",
               .ops = {Op::FILL, Op::TILE, Op::BROADCAST_TO}) {
  const Tensor* y = node.output();
  if (!has_known_shape(*y) || !std::ranges::all_of(node.inputs(), &Tensor::is_plain_constant)) return no_match();
  if (y->shape().elements() > largest_new_constant) return decline("it has ", y->shape().elements(), " elements");
  return b.replace(b.constant(runtime::evaluate(node).at(0)));
}

}  // namespace opfit::transforms
