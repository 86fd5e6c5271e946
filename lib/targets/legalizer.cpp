#include "targets/legalizer.hpp"

#include <algorithm>
#include <array>

namespace opfit::targets {
namespace {

// These bound the search from one node, so the whole takes time linear in the graph.
constexpr size_t max_depth = 24;
constexpr size_t max_failures = 512;
// The failures that one pattern may cause at depths 0 and 1, so that a dead end leaves some for the next pattern.
constexpr std::array<size_t, 2> max_failures_at_depth{96, 48};
constexpr size_t max_reasons = 3;
constexpr double min_worthwhile_time = 10'000;  // in nanoseconds; a lowering under it is not compared with others

bool breaks_rule(const std::vector<Violation>& violations, const std::string& rule) {
  return std::ranges::count(violations, rule, &Violation::rule) > 0;
}

std::string obstacle_text(const std::vector<Outcome>& failures) {
  std::vector<std::string> texts;
  for (const Outcome& failure : failures)
    if (texts.size() < max_reasons) texts.push_back(failure.reason);
  return join(texts, "; ");
}

std::vector<Type> main_types(const Node& node) {
  std::vector<Type> types;
  for (const Tensor* tensor : {node.optional_input(0), node.optional_input(1)})
    if (tensor != nullptr) types.push_back({tensor->dtype(), tensor->shape()});
  if (!node.outputs().empty()) types.push_back({node.output()->dtype(), node.output()->shape()});
  return types;
}

}  // namespace

// What the attempts on one node share.
struct Legalizer::Search {
  Node& node;
  Reasons& reasons;
  std::vector<Violation> violations;
  std::vector<Node*> fitting_users;
};

void Legalizer::start_search() { failures_left_ = branch_failures_left_ = max_failures; }

bool Legalizer::improve() {
  if (target_.always.empty()) return false;
  bool changed = false;
  for (Node* node : node_list(rewriter_.graph())) {
    Reasons ignored;
    start_search();
    changed |= !node->is_detached() && lower(*node, target_.always, ignored);
    rewriter_.editor().commit();
  }
  return changed;
}

bool Legalizer::legalize(const std::vector<Node*>& nodes) {
  bool changed = false;
  for (Node* node : nodes) {
    if (node->is_detached() || is_known_to_fit(*node)) continue;
    Reasons reasons;
    start_search();
    const Rewriter::Mark before = rewriter_.mark();
    const double allowance = allowance_for(*node);
    if (lower(*node, lowerings_, reasons))
      changed |= is_worth_keeping(*node, before, allowance);
    else if (fails_on_target(*node, target_) ? make_harmless(*node) : speed_up(*node))
      changed = true;
    else if (!reasons.empty())
      obstacles_[node] = obstacle_text(reasons);
    rewriter_.editor().commit();
  }
  return changed;
}

// A node that would stop the model or spoil its results must go, even if what replaces it runs on the CPU.
bool Legalizer::make_harmless(Node& node) {
  Reasons ignored;
  start_search();
  accepts_cpu_ = true;
  const bool lowered = lower(node, lowerings_, ignored);
  accepts_cpu_ = false;
  forget_what_fits();
  return lowered;
}

// A lowering never makes a reader stop fitting, so one round need not check a node twice.
bool Legalizer::is_known_to_fit(const Node& node) {
  if (node.outputs().empty()) return fits(node, target_);
  on_backend_.resize(rewriter_.graph().tensors().size());
  const Node*& known = on_backend_[node.output()->id()];
  if (known == &node) return true;
  const Placement placement = placement_of(node, target_);
  if (placement == Placement::backend) known = &node;
  return placement != Placement::host;
}

// Patterns that fix a broken rule come first. The rest, such as making an unsupported operator float, can only prepare
// for another lowering, and would be needless if one of the first works.
bool Legalizer::lower(Node& node, const Patterns& patterns, Reasons& reasons) {
  const auto concerns = [&](const Pattern* pattern) {
    return pattern->concerns(node) && !pattern->effects.is_for_speed;
  };
  if (chain_.size() > max_depth || std::ranges::none_of(patterns, concerns)) return false;
  Search search{node, reasons, {}, users_to_revisit(node)};
  if (&patterns == &lowerings_) search.violations = violations_of(node, target_);
  // Below the top of the search, edits may yet be rolled back, so the cache is not used.
  std::erase_if(search.fitting_users,
                [&](const Node* user) { return !(chain_.empty() ? is_known_to_fit(*user) : fits(*user, target_)); });

  Patterns preparing;
  const Rewriter::Mark before = rewriter_.mark();
  for (auto pattern = patterns.begin(); pattern != patterns.end(); ++pattern) {
    const Trial trial = concerns(*pattern) ? try_pattern(**pattern, search, true) : Trial::failed;
    if (trial == Trial::kept) return !chain_.empty() || keep_cheapest({pattern, patterns.end()}, search, before);
    if (trial == Trial::fixes_nothing) preparing.push_back(*pattern);
  }
  Reasons ignored;
  Search quiet{node, ignored, search.violations, search.fitting_users};
  return std::ranges::any_of(
      preparing, [&](const Pattern* pattern) { return try_pattern(*pattern, quiet, false) == Trial::kept; });
}

// The first of the patterns has been applied. Another replaces it if it is clearly cheaper and at least as exact.
bool Legalizer::keep_cheapest(std::span<const Pattern* const> patterns, Search& search, Rewriter::Mark before) {
  constexpr double max_share = 0.75;  // the costs are no more exact than that
  const auto is_rival = [&](const Pattern* pattern) {
    return pattern->concerns(search.node) && !pattern->effects.is_float_island;
  };
  const Pattern* best = patterns.front();
  if (std::ranges::count(target_.preferred, best) > 0 || std::ranges::none_of(patterns.subspan(1), is_rival))
    return true;
  const double own_time = estimated_time(search.node, Placement::host, target_);
  double max_time = max_share * (own_time + time_added_since(before));
  if (max_time < min_worthwhile_time) return true;

  const Exactness exactness = rewriter_.exactness_since(before);
  rewriter_.roll_back(before);
  Reasons ignored;
  Search quiet{search.node, ignored, search.violations, search.fitting_users};
  start_search();
  for (const Pattern* pattern : patterns.subspan(1)) {
    if (!is_rival(pattern) || try_pattern(*pattern, quiet, true) != Trial::kept) continue;
    const double time = own_time + time_added_since(before);
    if (time < max_time && rewriter_.exactness_since(before) <= exactness)
      std::tie(best, max_time) = std::pair(pattern, time);
    rewriter_.roll_back(before);
  }
  start_search();
  return try_pattern(*best, quiet, true) == Trial::kept;
}

double Legalizer::time_added_since(Rewriter::Mark mark) const {
  return rewriter_.editor().change_since(mark.edits, [&](const Node& node) {
    return estimated_time(node, target_.costs.cpu ? placement_of(node, target_) : Placement::backend, target_);
  });
}

// An operator without a price of its own may be very slow on the CPU.
bool Legalizer::weighs_cpu_time(const Node& node) const {
  return rewriter_.policy().prefers_speed && target_.has_fallback && target_.costs.cpu &&
         target_.costs.cpu->special.contains(node.op);
}

// For a node that stays on the CPU: moves most of its work to the backend, if that halves its time.
bool Legalizer::speed_up(Node& node) {
  if (!weighs_cpu_time(node)) return false;
  const double time = estimated_time(node, Placement::host, target_);
  const Rewriter::Mark before = rewriter_.mark();
  for (const Pattern* pattern : lowerings_) {
    if (!pattern->effects.is_for_speed || !pattern->concerns(node)) continue;
    if (rewriter_.attempt(*pattern, node).outcome.applied &&
        time_added_since(before) + target_.costs.partition < -time / 2)
      return true;
    rewriter_.roll_back(before);
  }
  return false;
}

// A graph may lose a little time to find its final indices on the backend. Those outputs share it equally, so that a
// second conversion decides as the first did.
double Legalizer::allowance_for(const Node& node) {
  constexpr double max_loss = 0.02;  // under 5%, even if the costs are off by a factor of two
  const Graph& graph = rewriter_.graph();
  const auto holds_indices = [](const Tensor* x) { return x->dtype() == DType::INT32 || x->dtype() == DType::INT64; };
  if (!weighs_cpu_time(node) || node.outputs().empty() || !holds_indices(node.output()) ||
      std::ranges::count(graph.outputs(), node.output()) == 0)
    return 0;
  if (graph_time_ == 0)
    for (const Node& each : graph.nodes()) graph_time_ += estimated_time(each, placement_of(each, target_), target_);
  return max_loss * graph_time_ / static_cast<double>(std::ranges::count_if(graph.outputs(), holds_indices));
}

// Takes a lowering back if the node is faster on the CPU, even with the partition that it costs there.
bool Legalizer::is_worth_keeping(Node& node, Rewriter::Mark before, double allowance) {
  if (!weighs_cpu_time(node) || time_added_since(before) <= target_.costs.partition + allowance ||
      fails_on_target(node, target_))
    return true;
  rewriter_.roll_back(before);
  obstacles_[&node] = "it is faster on the CPU; --strict lowers it anyway";
  return false;
}

Legalizer::Trial Legalizer::try_pattern(const Pattern& pattern, Search& search, bool must_fix_a_rule) {
  if (failures_left_ == 0 || branch_failures_left_ == 0) return Trial::failed;
  Node& node = search.node;
  const Rewriter::Mark before = rewriter_.mark();
  Attempt attempt = rewriter_.attempt(pattern, node);
  if (!attempt.outcome.applied) {
    if (!attempt.outcome.reason.empty())
      search.reasons.push_back(
          {false, cat(pattern.name, " does not apply: ", attempt.outcome.reason), attempt.outcome.is_inexact});
    return Trial::failed;
  }

  const auto is_no_better = [&](const Node* piece) {
    if (piece->op != node.op || search.violations.empty() || fits(*piece, target_)) return false;
    const std::vector<Violation> left = violations_of(*piece, target_);
    return std::ranges::all_of(search.violations, [&](const Violation& own) { return breaks_rule(left, own.rule); });
  };
  Step step{&pattern, node.op, node.inputs().size(), main_types(node)};
  const bool is_cycle = std::ranges::count(chain_, step) > 0;
  if (is_cycle || (must_fix_a_rule && std::ranges::any_of(attempt.made, is_no_better))) {
    rewriter_.roll_back(before);
    return is_cycle ? Trial::failed : Trial::fixes_nothing;
  }

  attempt.made.insert(attempt.made.end(), search.fitting_users.begin(), search.fitting_users.end());
  Reasons inner;
  const size_t available = branch_failures_left_;
  const size_t allowed = chain_.size() < max_failures_at_depth.size()
                             ? std::min(available, max_failures_at_depth.at(chain_.size()))
                             : available;
  branch_failures_left_ = allowed;
  chain_.push_back(std::move(step));
  const Node* stuck = first_stuck(attempt.made, inner);
  chain_.pop_back();
  // A success gives back the failures that it used, so that the next new node has the same budget.
  const size_t spent = stuck == nullptr ? 0 : allowed - branch_failures_left_ + 1;
  branch_failures_left_ = available - std::min(available, spent);
  if (stuck == nullptr) return Trial::kept;

  const Violation cause = violations_of(*stuck, target_).front();
  const auto ruled_out = std::ranges::find_if(inner, &Outcome::is_inexact);
  const std::string need = cat(pattern.name, " would need ", stuck->op_name());
  if (ruled_out != inner.end())
    search.reasons.push_back({false, cat(need, ", and ", ruled_out->reason), true});
  else if (cause.rule == "operator")
    search.reasons.push_back(decline(need, ", which ", target_.product, " does not support"));
  else if (!breaks_rule(search.violations, cause.rule))  // the node's own violations are reported anyway
    search.reasons.push_back(decline(need, ", where ", cause));
  rewriter_.roll_back(before);
  failures_left_ -= std::min<size_t>(failures_left_, 1);
  return Trial::failed;
}

// Lowers the pieces that do not fit, and returns the first that cannot be.
const Node* Legalizer::first_stuck(const std::vector<Node*>& pieces, Reasons& reasons) {
  for (Node* piece : pieces) {
    if (piece->is_detached() || fits(*piece, target_) || (accepts_cpu_ && !fails_on_target(*piece, target_))) continue;
    reasons.clear();
    if (!lower(*piece, lowerings_, reasons) && !lower_users(*piece)) return piece;
  }
  return nullptr;
}

// A piece can become dead code when its users are lowered, as the CAST after a narrowed ARG_MAX does once the GATHER
// after it reads int32 indices.
bool Legalizer::lower_users(Node& piece) {
  const Rewriter::Mark before = rewriter_.mark();
  Reasons ignored;
  for (Node* user : users_to_revisit(piece))
    if (!user->is_detached() && !fits(*user, target_) && !lower(*user, lowerings_, ignored)) break;
  if (piece.is_detached() || fits(piece, target_)) return true;
  rewriter_.roll_back(before);
  return false;
}

}  // namespace opfit::targets
