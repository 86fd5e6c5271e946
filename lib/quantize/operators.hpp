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

// The type in which each node computes, by the id of its first output. Where only weights are quantised, it is theirs.
class Precisions {
 public:
  DType of(const Node& node) const { return entry(node).type; }
  bool quantizes(const Node& node) const { return of(node) != DType::FLOAT32; }
  void set(const Node& node, DType precision) { entry_for(node).type = precision; }

  // Whether a layer's weights have one scale.
  bool is_per_tensor(const Node& node) const { return entry(node).is_per_tensor; }
  void set_per_tensor(const Node& node) { entry_for(node).is_per_tensor = true; }

 private:
  struct Entry {
    DType type = DType::FLOAT32;
    bool is_per_tensor = false;
  };

  Entry entry(const Node& node) const {
    return node.outputs().empty() || node.output()->id() >= entries_.size() ? Entry() : entries_[node.output()->id()];
  }

  Entry& entry_for(const Node& node) {
    entries_.resize(std::max(entries_.size(), node.output()->id() + 1));
    return entries_[node.output()->id()];
  }

  std::vector<Entry> entries_;
};

}  // namespace opfit::quantizer
