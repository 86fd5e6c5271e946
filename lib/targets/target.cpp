#include "targets/target.hpp"

#include <algorithm>

namespace opfit::targets {

#define TARGET(name) const Target& name();
#include "targets/targets.def"
#undef TARGET

bool Rule::applies_to(Op op) const { return ops.empty() || std::ranges::count(ops, op) > 0; }

const std::vector<const Target*>& all_targets() {
  static const std::vector<const Target*> targets{
#define TARGET(name) &name(),
#include "targets/targets.def"
#undef TARGET
  };
  return targets;
}

const Target& target_named(std::string_view name) {
  std::vector<std::string_view> names;
  for (const Target* target : all_targets()) {
    if (target->name == name) return *target;
    names.push_back(target->name);
  }
  fail("there is no target ", in_quotes(name), "; the targets are ", join(names));
}

std::string manual_of(const Target& target) {
  std::vector<std::string> operators;
  for (const Op op : target.operators) operators.push_back(cat(op));
  std::ranges::sort(operators);
  std::string text = cat(target.title, ". ", target.provenance, "\n\nOperators: ", join(operators),
                         ".\n\n| Rule | Operators | Requirement |\n|---|---|---|\n");
  for (const Rule& rule : target.rules)
    text += cat("| ", rule.id, " | ", rule.ops.empty() ? "all" : join(rule.ops), " | ", rule.must, " |\n");
  for (const ModelRule& rule : target.model_rules) text += cat("| ", rule.id, " | the model | ", rule.must, " |\n");
  rewrite::Patterns patterns = target.improvements;
  for (const rewrite::Pattern* lowering : target.lowerings)
    if (std::ranges::count(patterns, lowering) == 0) patterns.push_back(lowering);
  return cat(text, "\n", rewrite::table_of(patterns));
}

}  // namespace opfit::targets
