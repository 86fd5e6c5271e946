#include "targets/fit.hpp"

#include <algorithm>
#include <array>

#include "ir/entry_point.hpp"
#include "ops/inference.hpp"

namespace opfit::targets {
namespace {

std::vector<Violation> find_violations(const Node& node, const Target& target, bool stops_at_first) {
  if (std::ranges::count(target.operators, node.op) == 0)
    return {{"operator", cat(target.product, " does not support ", node.op_name()), cat("it is ", node.op_name())}};
  std::vector<Violation> violations;
  try {
    ops::check_node(node);
    for (const Rule& rule : target.rules) {
      if (!rule.applies_to(node.op)) continue;
      if (Finding found = rule.violation(node))
        violations.push_back({rule.id, rule.must, std::move(*found), rule.remedy, rule.failure, rule.remedy_flag});
      if (stops_at_first && !violations.empty()) break;
    }
  } catch (const Error& error) {
    // Without its shapes a node cannot be validated, and a rule that trips over that says nothing new.
    if (violations.empty() || has_known_input_shapes(node))
      violations.push_back({"valid", "the operator must be valid", error.what()});
  }
  return violations;
}

// After the clean-up such a chain is one RESHAPE and one CAST, so `max_depth` keeps the walk short.
bool only_finishes_indices(const Node& node, int max_depth = 3) {
  if ((node.op != Op::CAST && node.op != Op::RESHAPE) || node.outputs().size() != 1 || max_depth == 0) return false;
  const Tensor* output = node.output();
  return (output->dtype() == DType::INT32 || output->dtype() == DType::INT64) && output->is_used() &&
         std::ranges::all_of(output->uses(), [&](const Use& use) {
           return use.operand == 0 && only_finishes_indices(*use.node, max_depth - 1);
         });
}

// The other recurrent operators cannot be unrolled, so --state would refuse them.
bool has_separable_state(const Node& node) {
  using enum fb::BuiltinOperator;
  constexpr std::array fused{
      SVDF, RNN, LSTM, UNIDIRECTIONAL_SEQUENCE_RNN, BIDIRECTIONAL_SEQUENCE_RNN, BIDIRECTIONAL_SEQUENCE_LSTM};
  return keeps_state(node) && std::ranges::count(fused, node.op) == 0;
}

bool converts_at_edge(const Node& node) {
  if (node.inputs().size() != 1 || node.inputs()[0] == nullptr || node.outputs().size() != 1) return false;
  if (node.op == Op::QUANTIZE) return node.input()->is_input() && is_float(node.input()->dtype());
  return node.op == Op::DEQUANTIZE && node.input()->type.is_quantized() && node.output()->is_exposed();
}

}  // namespace

void append_text(std::string& text, Placement placement) {
  constexpr std::array<std::string_view, 4> names{"backend", "load-time", "boundary", "host"};
  text += names.at(static_cast<size_t>(placement));
}

void append_text(std::string& text, const Violation& violation) {
  text +=
      cat(violation.must, violation.rule == "operator" ? "" : cat("; ", violation.found), " [", violation.rule, "]");
}

std::vector<Violation> violations_of(const Node& node, const Target& target) {
  std::vector<Violation> violations = find_violations(node, target, false);
  for (Violation& violation : violations)
    if (target.backend.computes_wrongly != nullptr && target.backend.computes_wrongly(node, violation.rule))
      violation.failure = FailureMode::wrong_results;
  if (!violations.empty() && has_separable_state(node)) {
    violations.back().remedy = cat("it keeps state from run to run; ", state_advice);
    violations.back().remedy_flag = "state";
  }
  return violations;
}

std::vector<Violation> violations_of(const Model& model, const Target& target) {
  std::vector<Violation> violations;
  for (const ModelRule& rule : target.model_rules)
    if (Finding found = rule.violation(model)) violations.push_back({rule.id, rule.must, std::move(*found)});
  return violations;
}

Finding first_violation(const Model& model, const Target& target) {
  for (const Graph& graph : model.subgraphs)
    for (const Node& node : graph.nodes())
      if (!fits(node, target)) return cat(node.label(), ": ", violations_of(node, target).front());
  const std::vector<Violation> violations = violations_of(model, target);
  return violations.empty() ? Finding() : cat(violations.front());
}

FailureMode failure_mode_of(const std::vector<Violation>& violations) {
  FailureMode worst = FailureMode::none;
  for (const Violation& violation : violations) worst = std::max(worst, violation.failure);
  return worst;
}

bool fails_on_target(const Node& node, const Target& target) {
  const auto can_harm = [&](const Rule& rule) { return rule.failure != FailureMode::none && rule.applies_to(node.op); };
  return (target.backend.computes_wrongly != nullptr || std::ranges::any_of(target.rules, can_harm)) &&
         failure_mode_of(violations_of(node, target)) != FailureMode::none;
}

double estimated_time(const Node& node, Placement placement, const Target& target) {
  const Costs& costs = target.costs;
  if (placement == Placement::load_time) return 0;
  return placement != Placement::backend && costs.cpu ? costs.cpu->of(node) : costs.backend.of(node);
}

Placement placement_of(const Node& node, const Target& target) {
  if (target.backend.folds_at_load != nullptr && !node.inputs().empty() && node.inputs()[0] != nullptr &&
      node.outputs().size() == 1 && target.backend.folds_at_load(node))
    return Placement::load_time;
  if (find_violations(node, target, true).empty()) return Placement::backend;
  const bool is_at_edge = (target.boundary.indices && only_finishes_indices(node)) ||
                          (target.boundary.quantization && converts_at_edge(node));
  return target.has_fallback && is_at_edge && !fails_on_target(node, target) ? Placement::boundary : Placement::host;
}

}  // namespace opfit::targets
