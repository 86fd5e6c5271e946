#include "driver/transform.hpp"

#include <algorithm>

#include "ir/copy.hpp"

namespace opfit {

Transformation transform(Model& model, const TransformOptions& options, std::deque<Checkpoint>* checkpoints) {
  rewrite::PassContext context(model, options.policy());
  context.checks_invariants = options.checks_invariants;
  Transformation result;
  if (options.target) {
    context.correct_stale_shapes();
    result.before = targets::assess(model, *options.target, options.lists_calls);
  }

  for (const rewrite::Pass& pass : passes_for(options)) {
    const bool is_checkpoint = checkpoints != nullptr && pass.change != rewrite::Pass::Change::none;
    if (is_checkpoint) checkpoints->push_back({pass.change, clone(model), {}, {context.log}});
    run_pass(pass, context);
    if (is_checkpoint) checkpoints->back().after = clone(model);
  }

  if (options.target) result.after = targets::assess(model, *options.target, options.lists_calls, context.obstacles);
  result.target = options.target;
  static_cast<rewrite::PassLog&>(result) = std::move(context.log);
  std::ranges::stable_sort(result.rewrites, {},
                           [](const rewrite::Rewrite& r) { return std::pair(r.subgraph, r.original_node); });
  return result;
}

}  // namespace opfit
