#include "driver/native_models.hpp"

#include <algorithm>

#include "transforms/shapes/stored_batch.hpp"

namespace opfit {
namespace {

bool is_npu_command_stream(const Node& node) { return node.op == Op::CUSTOM && node.custom->name == "ethos-u"; }

}  // namespace

bool is_compiled_by_vela(const Model& model) {
  return std::ranges::any_of(
      model.subgraphs, [](const Graph& graph) { return std::ranges::any_of(graph.nodes(), is_npu_command_stream); });
}

void take_stored_shapes(Model& model) {
  for (Graph& graph : model.subgraphs)
    for (Tensor& tensor : graph.tensors()) tensor.signature.clear();
}

bool writes_variable(const Model& model) {
  const auto is_written = [](const Tensor& x) { return x.is_variable && x.producer() != nullptr; };
  return std::ranges::any_of(model.subgraphs,
                             [&](const Graph& graph) { return std::ranges::any_of(graph.tensors(), is_written); });
}

Policy policy_for(const Model& model, const TransformOptions& options) {
  Policy policy = options.policy();
  // A part of the model may not have those operators, and keeping an absent one gives a warning.
  if (!options.target || options.keeps_one_signature()) return policy;
  for (const Graph& graph : model.subgraphs)
    for (const Node& node : graph.nodes())
      if (node.op == Op::CUSTOM && node.custom->kind.empty() && !policy.keeps(node) &&
          (is_npu_command_stream(node) || fits(node, *options.target)))
        policy.kept_custom.push_back(node.custom->name);
  return policy;
}

targets::Assessment assess_as_is(PassContext& context, const targets::Target& target, bool lists_calls) {
  context.correct_stale_shapes();
  const auto seen = target.uses_stored_batch ? transforms::with_stored_batch(context.model) : std::nullopt;
  return targets::assess(seen ? *seen : context.model, target, lists_calls);
}

}  // namespace opfit
