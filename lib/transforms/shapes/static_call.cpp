#include "transforms/shapes/static_call.hpp"

#include <algorithm>

#include "ops/operators.hpp"

namespace opfit::transforms {
namespace {

bool has_shape_of(const Tensor* tensor, const Tensor* other) {
  return has_known_shape(*tensor) && tensor->shape() == other->shape();
}

void give_shape_of(Tensor* tensor, const Tensor* other) {
  tensor->type.shape = other->shape();
  tensor->dim_names.clear();
  tensor->has_rank = tensor->has_rank || other->rank() == 0;
  for (const Use& use : tensor->uses()) use.node->is_checked = false;
}

}  // namespace

std::vector<size_t> count_calls(const Model& model) {
  std::vector<size_t> counts(model.subgraphs.size());
  const auto count = [&](size_t subgraph) {
    if (subgraph < counts.size()) ++counts[subgraph];
  };
  count(0);
  for (const Signature& signature : model.signatures) count(signature.subgraph);
  for (const Graph& graph : model.subgraphs)
    for (const Node& node : graph.nodes()) std::ranges::for_each(ops::called_subgraphs(node), count);
  return counts;
}

StaticCall::StaticCall(const Node& node)
    : node_(&node),
      arguments_(std::span(node.inputs()).subspan(node.op == Op::IF ? 1 : 0)),
      callees_(ops::called_subgraphs(node)) {}

std::optional<StaticCall> StaticCall::of(const Node& node, const Model& model, const std::vector<size_t>& call_counts) {
  if (node.inputs().empty() || std::ranges::count(node.inputs(), nullptr) > 0) return std::nullopt;
  const StaticCall call(node);
  const bool is_loop = node.op == Op::WHILE;
  if (call.callees_.empty() || (is_loop && node.outputs().size() != node.inputs().size())) return std::nullopt;
  bool can_gain = false;
  for (const size_t index : call.callees_) {
    if (index >= call_counts.size() || call_counts[index] != 1) return std::nullopt;
    const Graph& callee = model.subgraphs[index];
    const bool gives_results = !is_loop || index == call.body();
    if (callee.inputs().size() != call.arguments_.size() ||
        (gives_results && callee.outputs().size() != node.outputs().size()))
      return std::nullopt;
    for (size_t i = 0; i < call.arguments_.size(); ++i)
      can_gain |= has_known_shape(*call.arguments_[i]) &&
                  (!callee.inputs()[i]->is_static() || (is_loop && !node.output(i)->is_static()));
  }
  return can_gain ? std::optional(call) : std::nullopt;
}

std::vector<bool> StaticCall::static_arguments() const {
  std::vector<bool> is_static;
  for (const Tensor* argument : arguments_)
    is_static.push_back(has_known_shape(*argument) && argument->dtype() != DType::VARIANT);
  return is_static;
}

void StaticCall::fix_inputs(const Graph& callee, const std::vector<bool>& is_fixed) const {
  for (size_t i = 0; i < arguments_.size(); ++i)
    if (is_fixed[i] && !callee.inputs()[i]->is_static()) give_shape_of(callee.inputs()[i], arguments_[i]);
}

bool StaticCall::drop_changing(const Graph& loop_body, std::vector<bool>& is_fixed) const {
  const std::vector<bool> before = is_fixed;
  for (size_t i = 0; i < arguments_.size(); ++i)
    is_fixed[i] = is_fixed[i] && has_shape_of(loop_body.outputs()[i], arguments_[i]);
  return is_fixed != before;
}

void StaticCall::fix_outputs(const Model& model, const std::vector<bool>& is_fixed) const {
  for (size_t i = 0; i < node_->outputs().size(); ++i) {
    const auto result_of = [&](size_t callee) { return model.subgraphs[callee].outputs()[i]; };
    const bool is_loop = node_->op == Op::WHILE;
    const Tensor* value = is_loop ? arguments_[i] : result_of(callees_.front());
    const auto agrees = [&](size_t callee) { return has_shape_of(result_of(callee), value); };
    if (!node_->output(i)->is_static() && (is_loop ? is_fixed[i] : std::ranges::all_of(callees_, agrees)))
      give_shape_of(node_->output(i), value);
  }
}

}  // namespace opfit::transforms
