#pragma once

#include "ir/model.hpp"
#include "ops/operators.hpp"

// What LiteRT's quantisation specification asks of each operator.
namespace opfit::quantizer {

using ops::Role;

// `precision` is int8 or int16.
Role role_of(const Node& node, DType precision);

// For an operator whose result has a prescribed scale.
std::optional<Quantization> fixed_result(const Node& node, DType precision);

// Whether small values of the operand matter as much as large ones, as for LOG or a divisor.
bool needs_relative_precision(const Use& use);

bool has_float_operand(const Node& node);
Tensors float_inputs(const Node& node);

// The type in which each node computes, by the id of its first output. Where only weights are quantised, int8 stands
// for whatever the mode does.
class Precisions {
 public:
  explicit Precisions(const Graph& graph) : types_(graph.tensors().size(), DType::FLOAT32) {}

  DType of(const Node& node) const { return node.outputs().empty() ? DType::FLOAT32 : types_[node.output()->id()]; }
  bool quantizes(const Node& node) const { return of(node) != DType::FLOAT32; }
  void set(const Node& node, DType precision) { types_[node.output()->id()] = precision; }

 private:
  std::vector<DType> types_;
};

}  // namespace opfit::quantizer
