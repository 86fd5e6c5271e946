#include "driver/transform.hpp"

#include <algorithm>

#include "driver/advice.hpp"
#include "driver/declared_changes.hpp"
#include "transforms/interface/signatures.hpp"
#include "transforms/shapes/stored_batch.hpp"

namespace opfit {

void choose_signature(rewrite::PassContext& context, const TransformOptions& options) {
  if (!options.keeps_one_signature()) return;
  const Signature* kept = EntryPoint::of(context.model, options.signature).signature;
  for (const Signature& other : context.model.signatures)
    if (&other != kept && options.signature.empty())
      context.warn(cat("the signature ", in_quotes(other.key), " was left out, since ",
                       options.cut.empty() ? "an ONNX file has one graph" : "a cut keeps only one",
                       "; choose with --signature"));
  if (context.model.signatures.size() > (kept != nullptr ? 1 : 0) || context.model.main_index() != 0 ||
      (kept != nullptr && kept->subgraph != 0))
    context.model = transforms::only_signature(context.model, options.signature);
}

namespace {

// Vela compiles the stored shapes, and the addresses of its memory plan, into the model.
bool is_velas(const Node& node) { return node.op == Op::CUSTOM && node.custom->name == "ethos-u"; }

bool is_compiled_by_vela(const Graph& graph) { return std::ranges::any_of(graph.nodes(), is_velas); }

void take_stored_shapes(Model& model) {
  for (Graph& graph : model.subgraphs)
    for (Tensor& tensor : graph.tensors()) tensor.signature.clear();
}

bool writes_variable(const Graph& graph) {
  return std::ranges::any_of(graph.tensors(), [](const Tensor& x) { return x.is_variable && x.producer() != nullptr; });
}

// Custom operators whose kernels the target has are kept without a warning. A part of the model may not have them.
rewrite::Policy policy_for(const Model& model, const TransformOptions& options) {
  rewrite::Policy policy = options.policy();
  if (!options.target || options.keeps_one_signature()) return policy;
  for (const Graph& graph : model.subgraphs)
    for (const Node& node : graph.nodes())
      if (node.op == Op::CUSTOM && node.custom->kind.empty() && !policy.keeps(node) &&
          (is_velas(node) || fits(node, *options.target)))
        policy.kept_custom.push_back(node.custom->name);
  return policy;
}

}  // namespace

Transformation transform(Model& model, const TransformOptions& options) {
  const SourceFacts source(model);
  rewrite::PassContext context(model, policy_for(model, options));
  choose_signature(context, options);
  context.checks_invariants = options.checks_invariants;
  Transformation result;
  TransformOptions for_passes = options;
  if (options.target) {
    const bool is_compiled = std::ranges::any_of(model.subgraphs, is_compiled_by_vela);
    if (is_compiled) take_stored_shapes(model);
    context.correct_stale_shapes();
    const auto seen = options.target->uses_stored_batch ? transforms::with_stored_batch(model) : std::nullopt;
    result.before = targets::assess(seen ? *seen : model, *options.target, options.lists_calls);
    if (seen) run_pass(transforms::fix_stored_batch(options.input_shapes), context);
    // Neither kind of graph can be rewritten, so the target only judges it.
    if (is_compiled || (result.before->fits() && options.state == StateMode::keep &&
                        std::ranges::any_of(model.subgraphs, writes_variable)))
      for_passes.target = nullptr;
  }

  try {
    for (const rewrite::Pass& pass : passes_for(for_passes)) run_pass(pass, context);
  } catch (const Error& error) {
    fail(AdviceFilter(model, options).apply(error.what()));
  }
  declare_changes(model, source, changes_made(source, model, options, context.log));

  if (options.target) result.after = targets::assess(model, *options.target, options.lists_calls, context.obstacles);
  result.target = options.target;
  static_cast<rewrite::PassLog&>(result) = std::move(context.log);
  std::ranges::stable_sort(result.rewrites, {},
                           [](const rewrite::Rewrite& r) { return std::pair(r.subgraph, r.original_node); });
  AdviceFilter(model, options).apply(result);
  return result;
}

}  // namespace opfit
