#pragma once

#include "rewrite/editor.hpp"
#include "rewrite/pattern.hpp"

namespace opfit::rewrite {

// One application of a pattern, for reports.
struct Rewrite {
  const Pattern* pattern = nullptr;
  size_t subgraph = 0;
  size_t original_node = 0;
  std::string replaced;           // the node's label
  std::vector<std::string> made;  // operator names
};

struct Attempt {
  Outcome outcome;
  std::vector<Node*> made;
};

// Applies patterns to one graph, and keeps the record of those that stand.
class Rewriter {
 public:
  struct Mark {
    Editor::Mark edits;
    size_t rewrites;
  };

  Rewriter(Graph& graph, size_t subgraph, std::vector<Rewrite>& record)
      : editor_(graph), subgraph_(subgraph), record_(record) {}

  Editor& editor() { return editor_; }
  Graph& graph() { return editor_.graph(); }

  // The graph is as it was unless the pattern applied. An invalid node, or a replacement that cannot be built, counts
  // as declining.
  Attempt attempt(const Pattern& pattern, Node& node);
  // The first of the patterns that applies; if none does, the outcome has all their reasons.
  Attempt attempt(const Patterns& patterns, Node& node);

  // For a rewrite that is made through the editor alone.
  void record(const Pattern& pattern, const Node& replaced, const std::vector<Node*>& made);

  Mark mark() const { return {editor_.mark(), record_.size()}; }
  void roll_back(Mark mark);

 private:
  Editor editor_;
  size_t subgraph_;
  std::vector<Rewrite>& record_;
};

// The nodes as they are now, to walk while the graph changes. Skip those that have become detached.
std::vector<Node*> node_list(Graph& graph);

// The nodes that read its outputs, once for each use. Those with hundreds of inputs are left out, since looking at one
// again after a change to each of them would take quadratic time.
std::vector<Node*> users_to_revisit(const Node& node);

}  // namespace opfit::rewrite
