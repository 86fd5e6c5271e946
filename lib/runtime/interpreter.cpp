#include "runtime/interpreter.hpp"

#include <algorithm>

#include "ops/operators.hpp"
#include "runtime/node_runner.hpp"
#include "runtime/program.hpp"
#include "runtime/support.hpp"

namespace opfit::runtime {
namespace {

ops::Operand operand_of(const Array& array) {
  require(array.data.size() == footprint_of(array.type), array.data.size(), " bytes cannot be ", array.type);
  return {.type = array.type, .bytes = const_cast<std::byte*>(array.data.data())};
}

}  // namespace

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

void Interpreter::feed_back(size_t output, size_t input, Array first_value) {
  feedback_.insert_or_assign(input, Feedback{output, std::move(first_value)});
}

void Interpreter::set_inputs(const std::vector<Array>& inputs) {
  std::vector<ops::Operand> operands;
  for (const Array& input : inputs) operands.push_back(operand_of(input));
  for (const auto& [input, carried] : feedback_)
    operands.insert(operands.begin() + static_cast<ptrdiff_t>(std::min(input, operands.size())),
                    operand_of(carried.value));
  std::vector<const ops::Operand*> arguments;
  for (const ops::Operand& operand : operands) arguments.push_back(&operand);
  if (!program_->is_planned_for(arguments)) {  // Planning frees the inputs.
    for (auto& [input, carried] : feedback_) {
      carried.value = snapshot(operand_of(carried.value));
      if (input < operands.size()) operands[input] = operand_of(carried.value);
    }
  }
  context_->work.spent = 0;
  program_->set_inputs(arguments);
}

void Interpreter::invoke(const Observer& observer) {
  context_->calls = 0;
  context_->work.spent = 0;
  program_->run(observer);
  for (auto& [input, carried] : feedback_) {
    const ops::Operand& output = *program_->outputs()[carried.output];
    const bool is_in_place = output.bytes == program_->input(input).bytes;
    carried.value =
        is_in_place ? Array{output.type, Bytes(nullptr, {output.bytes, footprint_of(output.type)})} : snapshot(output);
  }
}

std::vector<Array> Interpreter::outputs() const {
  std::vector<Array> arrays;
  for (size_t i = 0; i < program_->outputs().size(); ++i)
    if (std::ranges::none_of(feedback_, [i](const auto& entry) { return entry.second.output == i; }))
      arrays.push_back(snapshot(*program_->outputs()[i]));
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
