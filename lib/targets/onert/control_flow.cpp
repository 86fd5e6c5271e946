#include <algorithm>

#include "runtime/interpreter.hpp"
#include "targets/onert/onert.hpp"
#include "targets/rules.hpp"

namespace opfit::targets::nnfw {
namespace {

bool is_if_or_while(const Node* node) { return node->op == Op::IF || node->op == Op::WHILE; }

// Whether the condition reads only loop variables that start as constants.
bool starts_from_constants(const Node& loop, const Graph& condition) {
  std::vector<bool> is_open(condition.tensors().size());
  for (size_t i = 0; i < condition.inputs().size(); ++i)
    is_open[condition.inputs()[i]->id()] = !loop.input(i)->is_plain_constant();
  const auto reads_open = [&](const Tensor* tensor) { return tensor != nullptr && is_open[tensor->id()]; };
  for (const Node& node : condition.nodes())
    for (const Tensor* output : node.outputs()) is_open[output->id()] = std::ranges::any_of(node.inputs(), reads_open);
  return std::ranges::none_of(condition.outputs(), reads_open);
}

bool is_known_never_to_run(const Node& loop, const Model& model) {
  const size_t index = loop.options[opt::cond_subgraph_index];
  if (index >= model.subgraphs.size() || !starts_from_constants(loop, model.subgraphs[index])) return false;
  const ops::RunSettings small{.memory_limit = size_t{256} << 20, .loop_limit = 16, .work_limit = 1e8};
  runtime::Interpreter condition(model, small, index);
  std::vector<Array> starts;
  for (const Tensor* input : loop.inputs()) {
    require(input != nullptr && input->type.byte_size() < small.memory_limit / loop.inputs().size(), "too large");
    starts.push_back(input->is_plain_constant()
                         ? input->value()
                         : Array{input->type, Bytes::of(std::vector<std::byte>(input->type.byte_size()))});
  }
  return condition.run(starts).at(0).integer() == 0;
}

}  // namespace

// IF and WHILE run on a backend of their own, and the cpu backend frees a tensor after its own last use of it.
Finding shared_control_flow_input(const Node& node) {
  for (const Tensor* input : node.inputs()) {
    if (input == nullptr || input->is_input()) continue;
    const auto other = std::ranges::find_if_not(input->uses(), is_if_or_while, &Use::node);
    if (other != input->uses().end()) return cat(other->node->label(), " also reads ", in_quotes(input->name));
  }
  return std::nullopt;
}

// Such a loop leaks a tensor, and the next loop or run then fails.
Finding loop_that_never_runs(const Model& model) {
  for (const Graph& graph : model.subgraphs)
    for (const Node& node : graph.nodes()) {
      try {
        if (node.op == Op::WHILE && is_known_never_to_run(node, model)) return cat(node.label(), " never does");
      } catch (const Error&) {
        continue;  // the condition cannot be computed here, so the user gets only the note
      }
    }
  return std::nullopt;
}

Finding note(const Node& node) {
  return finding_when(node.op == Op::WHILE, "onert can fail with an error after a loop whose body runs zero times");
}

}  // namespace opfit::targets::nnfw
