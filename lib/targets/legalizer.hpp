#pragma once

#include "rewrite/pass.hpp"
#include "targets/fit.hpp"

namespace opfit::targets {

// Makes a graph fit a target, by a depth-first search over all lowerings.
//
// A lowering is kept only if every operator that it makes fits or can be lowered in turn, and no neighbour that fitted
// has stopped fitting. Otherwise it is rolled back. Of the lowerings that work for a node, it takes the cheapest.
class Legalizer {
 public:
  Legalizer(Rewriter& rewriter, const Target& target, const Patterns& lowerings, Obstacles& obstacles)
      : rewriter_(rewriter), target_(target), lowerings_(lowerings), obstacles_(obstacles) {}

  // Offers every node to the patterns that the target always applies. True if anything changed.
  bool improve();

  // Lowers those of the nodes that do not fit, in this order. True if anything changed.
  bool legalize(const std::vector<Node*>& nodes);

  // For when the graph has changed in a way that can make a node stop fitting.
  void forget_what_fits() { on_backend_.clear(); }

 private:
  // A pattern on one form of an operator. Meeting it again further down the same chain means a cycle.
  struct Step {
    const Pattern* pattern;
    Op op;
    size_t inputs;
    std::vector<Type> types;
    bool operator==(const Step&) const = default;
  };
  enum class Trial : uint8_t { kept, failed, fixes_nothing };
  struct Search;
  using Reasons = std::vector<Outcome>;  // of the patterns that failed

  void start_search();
  bool make_harmless(Node& node);
  bool speed_up(Node& node);
  bool weighs_cpu_time(const Node& node) const;
  bool is_known_to_fit(const Node& node);
  bool lower(Node& node, const Patterns& patterns, Reasons& reasons);
  bool keep_cheapest(std::span<const Pattern* const> patterns, Search& search, Rewriter::Mark before);
  double time_added_since(Rewriter::Mark mark) const;
  double allowance_for(const Node& node);
  bool is_worth_keeping(Node& node, Rewriter::Mark before, double allowance);
  Trial try_pattern(const Pattern& pattern, Search& search, bool must_fix_a_rule);
  const Node* first_stuck(const std::vector<Node*>& pieces, Reasons& reasons);
  bool lower_users(Node& piece);

  Rewriter& rewriter_;
  const Target& target_;
  const Patterns& lowerings_;
  Obstacles& obstacles_;
  std::vector<Step> chain_;
  size_t failures_left_ = 0;             // for the whole search from one node
  size_t branch_failures_left_ = 0;      // for the pattern that is being tried
  bool accepts_cpu_ = false;             // for the pieces of a lowering
  double graph_time_ = 0;                // estimated when it is first needed
  std::vector<const Node*> on_backend_;  // by the id of the node's first output
};

}  // namespace opfit::targets
