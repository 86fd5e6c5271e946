#include "targets/target.hpp"

#include <algorithm>

#include "transforms/patterns.hpp"

namespace opfit::targets {

bool Rule::applies_to(Op op) const { return ops.empty() || std::ranges::count(ops, op) > 0; }

rewrite::Patterns Target::lowerings() const {
  rewrite::Patterns all = preferred;
  for (const rewrite::Pattern* pattern : transforms::lowering_patterns()) {
    // Running an operator on the CPU is better than changing what it computes.
    const bool changes_results = pattern->effects.drops_input_rounding || pattern->effects.drops_state;
    if (!(changes_results && has_fallback) && std::ranges::count(preferred, pattern) == 0) all.push_back(pattern);
  }
  std::erase_if(all, [&](const rewrite::Pattern* pattern) { return std::ranges::count(forbidden, pattern) > 0; });
  return all;
}

std::string manual_of(const Target& target) {
  std::vector<std::string> operators;
  for (const Op op : target.operators) operators.push_back(cat(op));
  std::ranges::sort(operators);
  std::string text =
      cat(target.title, ".", target.provenance.empty() ? "" : " ", target.provenance,
          "\n\nOperators: ", join(operators), ".\n\n| Rule | Operators | Requirement |\n|---|---|---|\n");
  for (const Rule& rule : target.rules)
    text += cat("| ", rule.id, " | ", rule.ops.empty() ? "all" : join(rule.ops), " | ", rule.must,
                rule.is_fatal ? ". Otherwise the model does not load" : "", " |\n");
  for (const ModelRule& rule : target.model_rules) text += cat("| ", rule.id, " | the model | ", rule.must, " |\n");
  return text;
}

}  // namespace opfit::targets
