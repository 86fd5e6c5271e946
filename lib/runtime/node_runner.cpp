#include "runtime/node_runner.hpp"

#include "runtime/interpreter.hpp"

namespace opfit::runtime {

NodeRunner::NodeRunner(const Model* model, const Node& node, const ops::RunSettings& settings)
    : context_(model, settings), instruction_(context_, {.call = call_of(node), .is_dynamic = true}) {}

ops::Call NodeRunner::call_of(const Node& node) {
  const auto slot_for = [&](const Tensor* tensor) -> Slot* {
    if (tensor == nullptr) return nullptr;
    Slot& slot = slots_.emplace_back();
    slot.type = tensor->type;
    slot.tensor = tensor;
    if (tensor->is_constant()) slot.bind_constant(context_.memory);
    return &slot;
  };
  ops::Call call{node};
  for (const Tensor* input : node.inputs()) call.inputs.push_back(slot_for(input));
  for (const Tensor* output : node.outputs()) call.outputs.push_back(slot_for(output));
  return call;
}

std::vector<Array> NodeRunner::run(const std::function<const Array&(const Tensor&)>& value_of) {
  for (ops::Operand* input : instruction_.call().inputs) {
    if (input == nullptr || input->is_constant) continue;
    const Array& value = value_of(*input->tensor);
    input->type.shape = value.type.shape;
    input->bytes = const_cast<std::byte*>(value.data.data());
  }
  context_.work.spent = 0;
  context_.calls = 0;
  instruction_.run_dynamically();
  std::vector<Array> results;
  for (const ops::Operand* output : instruction_.call().outputs) results.push_back(snapshot(*output));
  return results;
}

}  // namespace opfit::runtime
