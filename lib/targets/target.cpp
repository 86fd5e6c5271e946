#include "targets/target.hpp"

#include <algorithm>

#include "transforms/patterns.hpp"

namespace opfit::targets {

std::string_view failure_note(FailureMode failure) {
  if (failure == FailureMode::none) return "";
  return failure == FailureMode::fails_to_load ? ". Otherwise the model does not load"
                                               : ". Otherwise the results are wrong";
}

bool Rule::applies_to(Op op) const { return ops.empty() || std::ranges::count(ops, op) > 0; }

Patterns Target::lowerings() const {
  Patterns all = preferred;
  for (const Pattern* pattern : transforms::lowering_patterns()) {
    // Running an operator on the CPU is better than changing what it computes.
    const bool is_ruled_out = has_fallback && pattern->effects.drops_input_rounding;
    if (!is_ruled_out && std::ranges::count(preferred, pattern) == 0) all.push_back(pattern);
  }
  std::erase_if(all, [&](const Pattern* pattern) { return std::ranges::count(forbidden, pattern) > 0; });
  return all;
}

namespace {

std::string scope_of(const Rule& rule, const Target& target) {
  std::vector<Op> spared = target.operators;
  std::erase_if(spared, [&](Op op) { return std::ranges::count(rule.ops, op) > 0; });
  if (rule.ops.empty() || spared.empty()) return "all";
  return spared.size() < rule.ops.size() / 2 ? cat("all but ", join(spared)) : join(rule.ops);
}

}  // namespace

std::string manual_of(const Target& target) {
  std::vector<std::string> operators;
  for (const Op op : target.operators) operators.push_back(cat(op));
  std::ranges::sort(operators);
  const bool shows_basis = std::ranges::any_of(target.rules, &Rule::is_observed);
  std::string text = cat(
      target.title, ".", target.provenance.empty() ? "" : " ", target.provenance, "\n\nOperators: ", join(operators),
      target.dialect.operators.empty() ? "" : cat(".\n\nONNX operators: ", join(target.dialect.operators)),
      ".\n\n| Rule | Operators | Requirement |", shows_basis ? " Basis |\n|---" : "\n", "|---|---|---|\n");
  const auto row = [&](const auto& rule, const std::string& scope, std::string_view note) {
    const std::string_view basis = rule.is_observed ? " | observed" : " | source";
    text += cat("| ", rule.id, " | ", scope, " | ", rule.must, note, shows_basis ? basis : "", " |\n");
  };
  for (const Rule& rule : target.rules) row(rule, scope_of(rule, target), failure_note(rule.failure));
  for (const ModelRule& rule : target.model_rules) row(rule, "the model", "");
  return text;
}

}  // namespace opfit::targets
