#include "rewrite/pass.hpp"

#include <chrono>
#include <utility>

#include "ir/invariants.hpp"
#include "rewrite/stale_shapes.hpp"

namespace opfit::rewrite {

Rewriter& PassContext::rewriter(size_t subgraph) {
  correct_stale_shapes();
  return rewriters_.try_emplace(subgraph, model.subgraphs.at(subgraph), subgraph, log.rewrites, policy).first->second;
}

void PassContext::correct_stale_shapes() {
  if (!std::exchange(shapes_are_corrected_, true)) correct_shapes(model);
}

void run_pass(const Pass& pass, PassContext& context) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  const size_t earlier = context.log.rewrites.size();
  pass.run(context);
  const std::chrono::duration<double, std::milli> taken = Clock::now() - start;

  const std::span<Rewrite> made = std::span(context.log.rewrites).subspan(earlier);
  for (Rewrite& rewrite : made) {
    rewrite.pass = pass.name;
    // The rewriter declines such patterns, but a pass can also edit the graph by hand.
    require(rewrite.pattern->exactness <= context.policy.least, "the pass ", pass.name, " used ", rewrite.pattern->name,
            ", which --exact rules out");
  }
  context.log.passes.push_back({pass.name, made.size(), context.model.operator_count(), taken.count()});
  if (context.checks_invariants)
    within([&] { return cat("the pass ", pass.name, " broke the graph"); }, [&] { check_invariants(context.model); });
}

}  // namespace opfit::rewrite
