#include "runtime/interpreter.hpp"

#include "ops/operators.hpp"
#include "runtime/node_runner.hpp"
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

void Interpreter::observe_calls(CallObserver observer) { context_->on_call = std::move(observer); }

size_t Interpreter::arena_size() const { return program_->arena_size(); }

Array snapshot(const ops::Operand& operand) {
  return {operand.type, Bytes::of(std::vector(operand.bytes, operand.bytes + footprint_of(operand.type)))};
}

std::vector<Array> evaluate(const Node& node) {
  const std::string missing = missing_for(node);
  require(missing.empty(), "the runtime lacks ", missing);
  const ops::OperatorKind kind = ops::find_definition(node)->kind;
  require(kind != ops::OperatorKind::stateful, "it has effects");
  Array shape_alone;
  return NodeRunner(nullptr, node, {}).run([&](const Tensor& input) -> const Array& {
    require(kind == ops::OperatorKind::shape_only, "its inputs are not constants");
    shape_alone.type = input.type;
    return shape_alone;
  });
}

}  // namespace opfit::runtime
