#pragma once

#include "format/onnx/writer.hpp"

namespace opfit::onnx {

// One node, as its mapping sees it.
struct Site {
  const Node& node;
  Writer& w;

  const Options& options() const { return node.options; }
  const Tensor* input(size_t index = 0) const { return node.input(index); }
  int rank(size_t index = 0) const;
  DType dtype(size_t index = 0) const { return Writer::working_type(node.input(index)); }

  Value in(size_t index = 0) const;
  Values all_inputs() const;
  Value int64s(size_t index) const { return w.read_int64(node.input(index)); }
  // An Error unless the operand is constant.
  Integers constants(size_t index) const;
  // The same, with negative axes of input 0 counted from the end, sorted, and each once.
  Integers axes(size_t index) const;
};

// Gives a value for each output, in its working type, without the fused activation. It throws to refuse a form.
struct Mapping {
  Op op;
  std::function<Values(const Site&)> write;
};
using Mappings = std::vector<Mapping>;

Mappings arithmetic_mappings();
Mappings reduction_mappings();
Mappings movement_mappings();
Mappings layer_mappings();
Mappings control_mappings();

void map_node(const Node& node, Writer& writer);

}  // namespace opfit::onnx
