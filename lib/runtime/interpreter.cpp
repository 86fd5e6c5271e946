#include "runtime/interpreter.hpp"

#include "runtime/program.hpp"
#include "runtime/support.hpp"

namespace opfit::runtime {

Interpreter::Interpreter(const Model& model, const RunSettings& settings, size_t subgraph)
    : context_(std::make_unique<Context>(&model, settings)) {
  select(subgraph);
}

void Interpreter::select(size_t subgraph) {
  const bool is_new = !context_->programs.contains(static_cast<int64_t>(subgraph));
  program_ = &Program::of(*context_, static_cast<int64_t>(subgraph));
  if (is_new) require_runnable(*context_->model, subgraph);
}

Interpreter::~Interpreter() = default;

void Interpreter::set_inputs(const std::vector<Array>& inputs) {
  std::vector<ops::Operand> operands;
  std::vector<const ops::Operand*> arguments;
  operands.reserve(inputs.size());
  for (const Array& input : inputs) {
    require(input.data.size() == footprint_of(input.type), input.data.size(), " bytes cannot be ", input.type);
    operands.push_back({.type = input.type, .bytes = const_cast<std::byte*>(input.data.data())});
    arguments.push_back(&operands.back());
  }
  context_->work.spent = 0;
  program_->set_inputs(arguments);
}

void Interpreter::invoke(const Observer& observer) {
  context_->calls = 0;
  context_->work.spent = 0;
  program_->run(observer);
}

std::vector<Array> Interpreter::outputs() const {
  std::vector<Array> arrays;
  for (const ops::Operand* output : program_->outputs()) arrays.push_back(snapshot(*output));
  return arrays;
}

std::vector<Array> Interpreter::run(const std::vector<Array>& inputs, const Observer& observer) {
  set_inputs(inputs);
  invoke(observer);
  return outputs();
}

size_t Interpreter::arena_size() const { return program_->arena_size(); }

Array snapshot(const ops::Operand& operand) {
  return {operand.type, Bytes::of(std::vector(operand.bytes, operand.bytes + footprint_of(operand.type)))};
}

std::vector<Array> evaluate(const Node& node) {
  const std::string missing = missing_for(node);
  require(missing.empty(), "the runtime lacks ", missing);
  Context context(nullptr, {});
  std::list<Slot> slots;
  const auto slot_for = [&](const Tensor* tensor) -> Slot* {
    if (tensor == nullptr) return nullptr;
    Slot& slot = slots.emplace_back();
    slot.type = tensor->type;
    slot.tensor = tensor;
    if (tensor->is_constant()) slot.bind_constant(context.memory);
    return &slot;
  };
  ops::Call call{node};
  for (const Tensor* input : node.inputs()) call.inputs.push_back(slot_for(input));
  for (const Tensor* output : node.outputs()) call.outputs.push_back(slot_for(output));
  Instruction instruction(context, call);
  require(instruction.is_constant(), "its inputs are not constants");
  instruction.run_dynamically();

  std::vector<Array> results;
  for (const ops::Operand* output : call.outputs) results.push_back(snapshot(*output));
  return results;
}

}  // namespace opfit::runtime
