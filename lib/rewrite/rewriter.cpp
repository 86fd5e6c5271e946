#include "rewrite/rewriter.hpp"

#include <algorithm>

#include "ops/inference.hpp"
#include "ops/operators.hpp"
#include "rewrite/builder.hpp"

namespace opfit::rewrite {
std::vector<Node*> users_to_revisit(const Node& node) {
  constexpr size_t most_inputs = 256;
  std::vector<Node*> users;
  for (const Tensor* output : node.outputs())
    for (const Use& use : output->uses())
      if (use.node->inputs().size() <= most_inputs) users.push_back(use.node);
  return users;
}

bool is_custom_named(const Node& node, const std::string& name) {
  return node.op == Op::CUSTOM && !name.empty() && (node.custom->name == name || node.custom->kind == name);
}

bool Policy::keeps(const Node& node) const {
  return std::ranges::any_of(kept_custom, [&](const std::string& name) { return is_custom_named(node, name); });
}

Attempt Rewriter::attempt(const Pattern& pattern, Node& node) {
  if (!pattern.concerns(node) || policy_.keeps(node)) return {};
  const Mark before = mark();
  Builder builder(editor_, &node, pattern.name);
  Attempt result;
  try {
    if (!pattern.is_universal()) ops::check_node(node);
    result.outcome = pattern.apply(node, builder);
  } catch (const Error& error) {
    result.outcome = decline(error.what());
  }
  if (result.outcome.applied && pattern.exactness > policy_.least)
    result.outcome = decline("it is accurate only within rounding, which --exact rules out");
  if (!result.outcome.applied) {
    roll_back(before);
    return result;
  }
  result.made = builder.made();
  record(pattern, node, result.made);
  return result;
}

void Rewriter::record(const Pattern& pattern, const Node& replaced, const std::vector<Node*>& made) {
  Rewrite& rewrite = record_.emplace_back(Rewrite{&pattern, subgraph_, replaced.origin.node, replaced.label()});
  for (const Node* node : made) rewrite.made.push_back(node->op_name());
  is_clean_ = false;
}

Attempt Rewriter::attempt(const Patterns& patterns, Node& node) {
  std::vector<std::string> reasons;
  for (const Pattern* pattern : patterns) {
    Attempt result = attempt(*pattern, node);
    if (result.outcome.applied) return result;
    if (!result.outcome.reason.empty() && std::ranges::count(reasons, result.outcome.reason) == 0)
      reasons.push_back(result.outcome.reason);
  }
  return {decline(join(reasons, "; "))};
}

void Rewriter::roll_back(Mark mark) {
  editor_.roll_back(mark.edits);
  record_.resize(mark.rewrites);
  is_clean_ = mark.was_clean;
}

std::vector<Node*> node_list(Graph& graph) {
  std::vector<Node*> nodes;
  nodes.reserve(graph.nodes().size());
  for (Node& node : graph.nodes()) nodes.push_back(&node);
  return nodes;
}

}  // namespace opfit::rewrite
