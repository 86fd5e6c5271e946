#include "driver/native_models.hpp"

#include <algorithm>

#include "transforms/shapes/stored_batch.hpp"

namespace opfit {
namespace {

bool is_npu_command_stream(const Node& node) { return node.op == Op::CUSTOM && node.custom->name == "ethos-u"; }

// Vela compiles the stored shapes, and the addresses of its memory plan, into the model.
bool is_compiled_by_vela(const Model& model) {
  return std::ranges::any_of(
      model.subgraphs, [](const Graph& graph) { return std::ranges::any_of(graph.nodes(), is_npu_command_stream); });
}

void take_stored_shapes(Model& model) {
  for (Graph& graph : model.subgraphs)
    for (Tensor& tensor : graph.tensors()) tensor.dim_names.clear();
}

// Whether an operator's output is a variable tensor, as that of TFLite Micro's CIRCULAR_BUFFER can be.
bool writes_variable(const Model& model) {
  const auto is_written = [](const Tensor& x) { return x.is_variable && x.producer() != nullptr; };
  return std::ranges::any_of(model.subgraphs,
                             [&](const Graph& graph) { return std::ranges::any_of(graph.tensors(), is_written); });
}

}  // namespace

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

void assess_input(PassContext& context, const TransformOptions& options, Transformation& done) {
  if (is_compiled_by_vela(context.model)) take_stored_shapes(context.model);
  done.before = assess_as_is(context, *options.target, options.lists_calls);
  if (options.target->uses_stored_batch && must_stay_as_is(context.model, options, done))
    take_stored_shapes(context.model);
}

bool must_stay_as_is(const Model& model, const TransformOptions& options, const Transformation& done) {
  return done.before && (is_compiled_by_vela(model) || (done.before->fits() && writes_variable(model) &&
                                                        options.state == transforms::StateMode::keep));
}

}  // namespace opfit
