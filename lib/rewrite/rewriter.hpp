#pragma once

#include "rewrite/editor.hpp"
#include "rewrite/float_ranges.hpp"
#include "rewrite/pattern.hpp"

namespace opfit {

// One application of a pattern, for reports.
struct Rewrite {
  const Pattern* pattern = nullptr;
  size_t subgraph = 0;
  size_t original_node = 0;
  std::string replaced;           // the node's label
  std::vector<std::string> made;  // operator names
  std::string_view pass;
};

struct Attempt {
  Outcome outcome;
  std::vector<Node*> made;
};

// What the user allows. It holds for every pattern of every pass.
struct Policy {
  Exactness least = Exactness::approximate;  // less exact patterns are declined
  std::vector<std::string> kept_custom;      // custom operators to leave alone
  FloatFormat float_format;                  // patterns whose new constants it loses are declined
  bool prefers_speed = false;                // an operator may stay on the CPU where lowering it would be slower

  // As under --exact, where the model's inputs may be infinite too.
  bool is_exact() const { return least < Exactness::within_rounding; }
  bool keeps(const Node& node) const;
};

// Whether the node is a custom operator with this name, as the file or as opfit spells it.
bool is_custom_named(const Node& node, const std::string& name);

// Applies patterns to one graph, and records those that are not rolled back.
class Rewriter {
 public:
  struct Mark {
    Editor::Mark edits;
    size_t rewrites;
    bool was_clean;
  };

  Rewriter(Graph& graph, size_t subgraph, std::vector<Rewrite>& record, Policy policy = {},
           std::function<bool()> infinities_cross_calls = {})
      : editor_(graph),
        subgraph_(subgraph),
        record_(record),
        policy_(std::move(policy)),
        ranges_(subgraph != 0, policy_.is_exact(), std::move(infinities_cross_calls)) {
    editor_.float_format = policy_.float_format;
  }

  const Policy& policy() const { return policy_; }
  Editor& editor() { return editor_; }
  Graph& graph() { return editor_.graph(); }

  // The graph is as it was unless the pattern applied. An invalid node, or a replacement that cannot be built, counts
  // as declining.
  // So does a pattern that is exact only for finite values, where the model itself may make an infinity.
  Attempt attempt(const Pattern& pattern, Node& node, bool allows_infinities = false);
  // The first of the patterns that applies; if none does, the outcome has all their reasons.
  Attempt attempt(const Patterns& patterns, Node& node, bool allows_infinities = false);

  // For a rewrite that is made through the editor alone.
  void record(const Pattern& pattern, const Node& replaced, const std::vector<Node*>& made);

  Mark mark() const { return {editor_.mark(), record_.size(), is_clean_}; }
  void roll_back(Mark mark);
  // That of the least exact rewrite.
  Exactness exactness_since(Mark mark) const;

  // Whether nothing was rewritten since the last clean-up, so that another would find nothing.
  bool is_clean() const { return is_clean_; }
  void set_clean() { is_clean_ = true; }

 private:
  const Tensor* infinite_operand(const Node& replaced, const std::vector<Node*>& made, size_t first_new);

  Editor editor_;
  size_t subgraph_;
  std::vector<Rewrite>& record_;
  Policy policy_;
  FloatRanges ranges_;
  bool is_clean_ = false;
};

// The nodes as they are now, to walk while the graph changes. Skip those that have become detached.
std::vector<Node*> node_list(Graph& graph);

// The nodes that read its outputs, once for each use. Those with hundreds of inputs are left out, since looking at one
// again after a change to each of them would take quadratic time.
std::vector<Node*> users_to_revisit(const Node& node);

}  // namespace opfit
