#include "targets/assessment.hpp"

#include <algorithm>

namespace opfit::targets {
namespace {

std::string call_for(const Node& node, const Backend& backend) {
  try {
    return backend.call != nullptr ? backend.call(node) : "";
  } catch (const Error&) {
    return node.op_name();  // a user's file can allow more than the backend's code knows
  }
}

NodeVerdict verdict_on(const Node& node, const Target& target, bool lists_calls) {
  NodeVerdict verdict{.origin = node.origin,
                      .op = node.op_name(),
                      .name = node.outputs().empty() ? "" : node.output()->name,
                      .label = node.label(),
                      .placement = placement_of(node, target)};
  if (verdict.placement == Placement::backend) {
    if (lists_calls) verdict.call = call_for(node, target.backend);
    if (target.backend.note != nullptr) verdict.remark = target.backend.note(node).value_or("");
    if (verdict.remark.empty() && target.notes.contains(node.op)) verdict.remark = target.notes.at(node.op);
  } else if (verdict.placement != Placement::load_time) {
    verdict.violations = violations_of(node, target);
  }
  return verdict;
}

// Each node joins the earliest partition that its inputs allow. What follows a CPU node goes to the next one.
size_t partitions_of(const Graph& graph, std::span<const NodeVerdict> verdicts) {
  std::vector<size_t> earliest(graph.tensors().size(), 0);  // the first partition that may read the tensor
  std::vector<size_t> finished(graph.tensors().size(), 0);  // how many partitions must have run before it exists
  size_t partitions = 0;
  auto verdict = verdicts.begin();
  for (const Node& node : graph.nodes()) {
    size_t joins = 0;
    size_t waits_for = 0;
    for (const Tensor* input : node.inputs()) {
      if (input == nullptr) continue;
      joins = std::max(joins, earliest[input->id()]);
      waits_for = std::max(waits_for, finished[input->id()]);
    }
    const bool on_backend = (verdict++)->placement == Placement::backend;
    if (on_backend) partitions = std::max(partitions, joins + 1);
    for (const Tensor* output : node.outputs()) {
      earliest[output->id()] = on_backend ? joins : waits_for;
      finished[output->id()] = on_backend ? joins + 1 : waits_for;
    }
  }
  return partitions;
}

}  // namespace

size_t Assessment::count(Placement placement) const {
  return std::ranges::count(nodes, placement, &NodeVerdict::placement);
}

const NodeVerdict* Assessment::worst_failure() const {
  const auto worst =
      std::ranges::max_element(nodes, {}, [](const NodeVerdict& node) { return failure_mode_of(node.violations); });
  return worst != nodes.end() && failure_mode_of(worst->violations) != FailureMode::none ? &*worst : nullptr;
}

bool Assessment::is_silently_wrong() const {
  const NodeVerdict* worst = worst_failure();
  const auto stops_the_model = [](const NodeVerdict& node) {
    return node.placement == Placement::host && failure_mode_of(node.violations) == FailureMode::none;
  };
  return worst != nullptr && failure_mode_of(worst->violations) == FailureMode::wrong_results &&
         (target->has_fallback || std::ranges::none_of(nodes, stops_the_model));
}

std::map<std::string, size_t> Assessment::remarks() const {
  std::map<std::string, size_t> counts;
  for (const NodeVerdict& node : nodes)
    if (!node.remark.empty()) ++counts[cat(node.op, ": ", node.remark)];
  return counts;
}

void append_text(std::string& text, const Assessment& assessment) {
  const size_t taken = assessment.count(Placement::backend);
  const size_t all = assessment.operators();
  text += cat(taken, " of ", count_of(all, "operator"), " (", all == 0 ? 100 : 100 * taken / all, "%) on ",
              assessment.target->name);
  if (assessment.target->has_fallback)
    text += cat(", in ", count_of(assessment.partitions, "partition"));
  else if (!assessment.fits() && !assessment.is_silently_wrong() && !assessment.footprint)
    text += cat("; ", assessment.target->name, " has no CPU fallback, so the model does not run");
  if (const NodeVerdict* harmful = assessment.worst_failure();
      harmful != nullptr && (assessment.target->has_fallback || assessment.is_silently_wrong()))
    text += cat("; ", assessment.target->product,
                std::string_view("AEIOU").find(harmful->op[0]) != std::string_view::npos ? " claims an " : " claims a ",
                harmful->op,
                failure_mode_of(harmful->violations) == FailureMode::fails_to_load
                    ? " that it then fails on, so the model will not load"
                    : " that it computes wrongly, so the results will be wrong");
}

Assessment assess(const Model& model, const Target& target, bool lists_calls, const Obstacles& obstacles) {
  Assessment assessment{.target = &target, .violations = violations_of(model, target)};
  double nanoseconds = 0;
  for (size_t subgraph = 0; subgraph < model.subgraphs.size(); ++subgraph) {
    const size_t first = assessment.nodes.size();
    if (first == 0) assessment.nodes.reserve(model.subgraphs[subgraph].nodes().size());
    for (const Node& node : model.subgraphs[subgraph].nodes()) {
      NodeVerdict& verdict = assessment.nodes.emplace_back(verdict_on(node, target, lists_calls));
      if (verdict.placement == Placement::host && obstacles.contains(&node)) verdict.obstacle = obstacles.at(&node);
      if (target.costs.cpu) nanoseconds += estimated_time(node, verdict.placement, target);
      verdict.subgraph = subgraph;
      verdict.index = assessment.nodes.size() - 1 - first;
    }
    assessment.partitions += partitions_of(model.subgraphs[subgraph], std::span(assessment.nodes).subspan(first));
  }
  if (target.costs.cpu)
    assessment.estimated_ms = (nanoseconds + target.costs.partition * static_cast<double>(assessment.partitions)) / 1e6;
  if (target.backend.footprint != nullptr && assessment.fits()) {
    const size_t needed = assessment.footprint.emplace(target.backend.footprint(model)).arena_bytes;
    if (const size_t budget = target.budgets.arena.value_or(Budgets::least);
        budget != Budgets::least && needed > budget)
      assessment.violations.push_back(
          {"max-arena", cat("the arena must be at most ", budget, " bytes"), cat("it is ", needed)});
  }
  return assessment;
}

}  // namespace opfit::targets
