#include "driver/transform.hpp"

#include <algorithm>

#include "driver/advice.hpp"
#include "driver/declared_changes.hpp"
#include "driver/native_models.hpp"
#include "transforms/interface/signatures.hpp"

namespace opfit {

void choose_signature(PassContext& context, const TransformOptions& options) {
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

Transformation transform(Model& model, const TransformOptions& options) {
  const SourceFacts source(model);
  PassContext context(model, policy_for(model, options));
  choose_signature(context, options);
  context.checks_invariants = options.checks_invariants;
  Transformation result;
  TransformOptions for_passes = options;
  if (options.target) {
    const bool is_compiled = is_compiled_by_vela(model);
    if (is_compiled) take_stored_shapes(model);
    result.before = assess_as_is(context, *options.target, options.lists_calls);
    // Neither kind of graph can be rewritten, so the target only judges it.
    if (is_compiled ||
        (result.before->fits() && options.state == transforms::StateMode::keep && writes_variable(model))) {
      if (options.target->uses_stored_batch) take_stored_shapes(model);
      for_passes.target = nullptr;
    }
  }

  try {
    for (const Pass& pass : passes_for(for_passes)) run_pass(pass, context);
  } catch (const Error& error) {
    fail(AdviceFilter(model, options).apply(error.what()));
  }
  declare_changes(model, source, changes_made(source, model, options, context.log));

  if (options.target) result.after = targets::assess(model, *options.target, options.lists_calls, context.obstacles);
  result.target = options.target;
  static_cast<PassLog&>(result) = std::move(context.log);
  std::ranges::stable_sort(result.rewrites, {},
                           [](const Rewrite& r) { return std::pair(r.subgraph, r.original_node); });
  AdviceFilter(model, options).apply(result);
  return result;
}

}  // namespace opfit
