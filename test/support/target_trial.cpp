#include "support/target_trial.hpp"

#include <set>

#include "support/catch.hpp"

namespace opfit::test {

TargetTrial::TargetTrial(std::string_view target, uint64_t seed, const Build& build, TransformOptions given)
    : RewriteTrial(seed, build), options(std::move(given)) {
  if (options.target == nullptr) options.target = targets::find_target(std::string(target));
  options.checks_invariants = true;
  done = transform(after, options);
  rewrites = done.rewrites;
}

std::string TargetTrial::broken_rules() const {
  std::set<std::string> ids;
  for (const targets::NodeVerdict& node : done.before->nodes)
    for (const targets::Violation& violation : node.violations) ids.insert(violation.rule);
  return join(ids, " ");
}

std::string TargetTrial::leftovers() const {
  std::string text;
  for (const targets::NodeVerdict& node : done.after->nodes)
    if (node.placement == targets::Placement::host)
      text += cat(node.op, ": ", join(node.violations), " (", node.obstacle, ")\n");
  return text;
}

std::string TargetTrial::calls() const {
  std::vector<std::string> all;
  for (const targets::NodeVerdict& node : done.after->nodes)
    if (!node.call.empty()) all.push_back(node.call);
  return join(all, "; ");
}

bool TargetTrial::is_settled() { return transform(after, options).rewrites.empty(); }

void check_lowering(std::string_view target, std::string_view pattern, std::string_view rules,
                    const RewriteTrial::Build& build, double tolerance, uint64_t seeds) {
  for (uint64_t seed = 0; seed < seeds; ++seed) {
    TargetTrial trial(target, seed, build);
    CAPTURE(pattern, seed, operator_names(trial.after.main()));
    CHECK(trial.broken_rules() == rules);
    CHECK(trial.used(pattern));
    INFO(trial.leftovers());
    CHECK(trial.leftovers().empty());
    CHECK(trial.difference() <= tolerance);
    CHECK(trial.is_settled());
  }
}

}  // namespace opfit::test
