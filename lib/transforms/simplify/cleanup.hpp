#pragma once

#include "rewrite/pass.hpp"

namespace opfit::transforms {

struct CleanupScope {
  // If false, only the nodes and constants that a rewrite made are touched.
  bool whole_graph = false;
  // Whether the simplifier runs too.
  bool optimizes = false;
  // If so, nothing is folded into the layer after it: the layer's input and weights would get uneven ranges.
  bool precedes_quantization = false;
  // Whether a node fits the target, if there is one. The clean-up never turns nodes that fit into nodes that do not.
  std::function<bool(const Node&)> is_acceptable;

  // A node's estimated time, if the runtime is known. A TRANSPOSE then moves only where that saves time.
  std::function<double(const Node&)> time_of;
  Patterns more;  // tried last. With any of these, transposes are moved too

  bool covers(const Node& node) const { return whole_graph || !node.origin.rewrite.empty(); }
};

struct Simplified {
  std::vector<Node*> made;
  std::vector<Node*> users;  // of the node that was replaced
};

// Applies the pattern, unless that would touch a node out of scope, or make one stop fitting.
std::optional<Simplified> try_to_simplify(Rewriter& rewriter, const Pattern& pattern, Node& node,
                                          const CleanupScope& scope);

// Applies the clean-up patterns until none applies, merges equal constants and equal nodes, and drops dead ones.
// True if it merged nodes, which changes who reads a tensor without asking `is_acceptable`.
bool clean_up(Rewriter& rewriter, const CleanupScope& scope);

// The same for every subgraph in scope.
void clean_up_model(PassContext& context, const CleanupScope& scope);

}  // namespace opfit::transforms
