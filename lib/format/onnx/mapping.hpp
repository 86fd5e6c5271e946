#pragma once

#include <variant>

#include "format/onnx/writer.hpp"

namespace opfit::onnx {

// A position or a name. The default is the first input.
using Input = std::variant<size_t, In>;

// One node, as its mapping sees it.
struct Site {
  const Node& node;
  Writer& w;

  const Options& options() const { return node.options; }
  const Tensor* input(Input which = {}) const {
    return std::visit([&](auto key) { return node.input(key); }, which);
  }
  int rank(Input which = {}) const;
  DType dtype(Input which = {}) const { return Writer::working_type(input(which)); }
  Value in(Input which = {}) const;
  Values all_inputs() const;
  Value int64s(In name) const { return w.read_int64(node.input(name)); }
  // An Error unless the input is constant.
  Integers constants(In name) const;
  // The input `axes`, counted from the front, sorted, and each once.
  Integers axes() const;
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

// If the node ends a normalisation, an attention or a row's update: all of it, in the form that runtimes have one
// kernel for. The other nodes' results are then unused, and dropped.
std::optional<Value> write_fused(const Site& s);

void map_node(const Node& node, Writer& writer);

}  // namespace opfit::onnx
