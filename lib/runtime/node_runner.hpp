#pragma once

#include "runtime/instruction.hpp"

namespace opfit::runtime {

// Runs one node of a model without state, on one set of inputs after another. Its weights are packed once.
class NodeRunner {
 public:
  NodeRunner(const Model* model, const Node& node, const ops::RunSettings& settings);

  // Asks for each input that is not a constant.
  std::vector<Array> run(const std::function<const Array&(const Tensor&)>& value_of);

 private:
  ops::Call call_of(const Node& node);

  Context context_;
  std::list<Slot> slots_;
  Instruction instruction_;
};

}  // namespace opfit::runtime
