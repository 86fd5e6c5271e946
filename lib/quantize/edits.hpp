#pragma once

#include "rewrite/rewriter.hpp"

// Edits for the quantiser, which changes nodes in place and uses no patterns.
namespace opfit::quantizer {

inline Tensor* add_constant(Editor& editor, const Tensor& like, const Array& value) {
  return editor.add_tensor(like.name, cat(value.type.dtype), value.type, value.data);
}

// A tensor with the same dimensions, dynamic ones too.
inline Tensor* add_tensor_like(Editor& editor, const Tensor& like, DType dtype, Quantization quant) {
  Tensor* made = editor.add_tensor(like.name, cat(dtype), {dtype, like.shape(), std::move(quant)});
  made->dim_names = like.dim_names;
  made->has_rank = like.has_rank;
  return made;
}

// QUANTIZE or DEQUANTIZE, as the types need, on behalf of `cause`.
inline void add_conversion(Editor& editor, Tensor* from, Tensor* to, const Node& cause, Node* before) {
  const Op op = to->dtype() == DType::FLOAT32 ? Op::DEQUANTIZE : Op::QUANTIZE;
  Node* node = editor.add_node({.op = op, .origin = {cause.origin.node, "quantize"}}, {from}, {to}, before);
  node->version = ops::version_for(*node);
}

// Replaces the node with a copy that has these inputs, and returns the copy. The number of inputs may grow.
inline Node* with_inputs(Editor& editor, Node& node, const Tensors& inputs) {
  Node* successor = editor.graph().next(&node);
  editor.remove(&node);
  Node* made = editor.add_node(node, inputs, node.outputs(), successor);
  editor.sweep(node.inputs());
  return made;
}

}  // namespace opfit::quantizer
