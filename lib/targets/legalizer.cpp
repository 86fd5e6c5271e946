#include "targets/legalizer.hpp"

#include <algorithm>

#include "targets/fit.hpp"

namespace opfit::targets {
namespace {

// These bound the search from one node, which keeps the whole linear in the graph.
constexpr int deepest_chain = 24;
constexpr size_t most_failures = 32;

// Such as a piece whose shape is dynamic because the node's own is: the user has been told that already.
bool only_repeats_own_fault(const std::string& problem, const Node& node, const Target& target) {
  return std::ranges::any_of(violations_of(node, target), [&](const Violation& own) {
    return own.rule != "operator" && problem.ends_with(cat("[", own.rule, "]"));
  });
}

}  // namespace

Legalizer::Legalizer(rewrite::Rewriter& rewriter, const Target& target, rewrite::Exactness least)
    : rewriter_(rewriter), target_(target), least_(least) {}

bool Legalizer::run(const std::function<bool(const Node&)>& may_change) {
  may_change_ = &may_change;
  obstacles_.clear();
  bool changed = false;
  for (const bool improves : {true, false})
    for (Node* node : rewrite::node_list(rewriter_.graph())) {
      if (node->is_detached() || !may_change(*node) || (!improves && is_known_to_fit(*node))) continue;
      failures_left_ = most_failures;
      std::string obstacle;
      if (lower(*node, improves ? target_.improvements : target_.lowerings, 0, obstacle))
        changed = true;
      else if (!obstacle.empty())
        obstacles_[node] = std::move(obstacle);
      rewriter_.editor().commit();
    }
  return changed;
}

// Neither a lowering nor the clean-up lets a node stop fitting, so later passes need not check it again.
bool Legalizer::is_known_to_fit(const Node& node) {
  if (node.outputs().empty()) return fits(node, target_);
  on_backend_.resize(rewriter_.graph().tensors().size());
  const Node*& known = on_backend_[node.output()->id()];
  if (known == &node) return true;
  const Placement placement = placement_of(node, target_);
  if (placement == Placement::backend) known = &node;
  return placement != Placement::host;
}

std::string Legalizer::obstacle_for(const Node& node) const {
  const auto found = obstacles_.find(&node);
  return found == obstacles_.end() ? "" : found->second;
}

bool Legalizer::lower(Node& node, const rewrite::Patterns& patterns, int depth, std::string& obstacle) {
  if (depth > deepest_chain) return false;
  std::optional<std::vector<Node*>> fitting_users;
  for (const rewrite::Pattern* pattern : patterns) {
    if (!pattern->concerns(node) || failures_left_ == 0) continue;
    if (!fitting_users) {
      fitting_users = rewrite::users_to_revisit(node);
      // Deeper down, the graph may yet be rolled back, so nothing is remembered of it.
      std::erase_if(*fitting_users,
                    [&](const Node* user) { return !(depth == 0 ? is_known_to_fit(*user) : fits(*user, target_)); });
    }
    const rewrite::Rewriter::Mark before = rewriter_.mark();
    rewrite::Attempt attempt = rewriter_.attempt(*pattern, node);
    std::string problem = attempt.outcome.reason;
    if (attempt.outcome.applied) {
      attempt.made.insert(attempt.made.end(), fitting_users->begin(), fitting_users->end());
      const bool settled = settle(attempt.made, depth, problem);
      if (settled && pattern->exactness <= least_) return true;
      if (settled) problem = cat("it is only ", pattern->exactness, ", which --exact rules out");
      rewriter_.roll_back(before);
      if (depth == 0 && only_repeats_own_fault(problem, node, target_)) problem.clear();
      failures_left_ -= std::min<size_t>(failures_left_, 1);
    }
    if (!problem.empty()) obstacle += cat(obstacle.empty() ? "" : "; ", pattern->name, ": ", problem);
  }
  return false;
}

bool Legalizer::settle(const std::vector<Node*>& pieces, int depth, std::string& obstacle) {
  for (Node* piece : pieces) {
    if (piece->is_detached() || fits(*piece, target_)) continue;
    std::string inner;
    if (lower(*piece, target_.lowerings, depth + 1, inner) || absorb(*piece, depth + 1)) continue;
    obstacle = cat("it needs ", piece->op_name(), ", where ",
                   inner.empty() ? cat(violations_of(*piece, target_).front()) : inner);
    return false;
  }
  return true;
}

// Such as the CAST after a narrowed ARG_MAX, which dies once the GATHER after it reads the narrow indices.
bool Legalizer::absorb(Node& piece, int depth) {
  for (Node* user : rewrite::users_to_revisit(piece)) {
    if (user->is_detached() || fits(*user, target_)) continue;
    std::string ignored;
    if (!(*may_change_)(*user) || !lower(*user, target_.lowerings, depth, ignored)) return false;
  }
  return piece.is_detached() || fits(piece, target_);
}

}  // namespace opfit::targets
