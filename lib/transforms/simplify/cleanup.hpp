#pragma once

#include "transforms/engine.hpp"

namespace opfit::transforms {

struct CleanupScope {
  // Otherwise only the nodes and constants that a rewrite made are touched.
  bool whole_graph = false;
  // If given, a node for which this holds is never replaced by nodes for which it does not, nor made to fail it.
  std::function<bool(const Node&)> is_acceptable;

  bool covers(const Node& node) const { return whole_graph || !node.origin.rewrite.empty(); }
};

// Applies the clean-up patterns until none applies, merges equal constants and equal nodes, and drops dead ones.
void clean_up(Rewriter& rewriter, const CleanupScope& scope);

}  // namespace opfit::transforms
