#include "driver/transform.hpp"

#include <algorithm>

#include "driver/native_models.hpp"
#include "driver/passes.hpp"

namespace opfit {
namespace {

// Rules advise a flag without knowing whether it was given, or has anything to act on.
void drop_useless_remedies(targets::Assessment& assessment, const Model& model, const TransformOptions& options) {
  const std::map<std::string, bool> is_useless{
      {"input-shape", !has_dynamic_inputs(model)},
      {"io-int32", options.io_int32},
      {"quantize", options.quantization && (options.quantization->mode == quantizer::Mode::int8 ||
                                            options.quantization->mode == quantizer::Mode::automatic)},
      {"state", options.state != transforms::StateMode::keep}};
  for (targets::NodeVerdict& node : assessment.nodes)
    for (targets::Violation& violation : node.violations)
      if (is_useless.contains(violation.remedy_flag) && is_useless.at(violation.remedy_flag)) violation.remedy.clear();
}

}  // namespace

Transformation transform(Model& model, const TransformOptions& options, const std::optional<ImportRecord>& import) {
  Transformation done;
  done.import = import;
  done.target = options.target;
  done.operators_before = model.operator_count();
  if (options.lists_operators) done.listed_before = list_operators(model);
  PassContext context(model, policy_for(model, options));
  context.checks_invariants = options.checks_invariants;
  if (import) std::tie(context.log.passes, context.log.warnings) = std::tie(import->passes, import->warnings);
  run_passes(context, options, done);

  static_cast<PassLog&>(done) = std::move(context.log);
  std::ranges::stable_sort(done.rewrites, {}, [](const Rewrite& r) { return std::pair(r.subgraph, r.original_node); });
  if (done.after) drop_useless_remedies(*done.after, model, options);
  return done;
}

}  // namespace opfit
