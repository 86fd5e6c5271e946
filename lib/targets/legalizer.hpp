#pragma once

#include <unordered_map>

#include "rewrite/rewriter.hpp"
#include "targets/target.hpp"

namespace opfit::targets {

// Brings a graph into a target's operator set by a search over its lowerings.
//
// A lowering stands only if every piece that it makes fits, is lowered in turn, or is absorbed by lowering the nodes
// that read it; and if no neighbour that fitted has stopped fitting. Otherwise all of it is taken back.
class Legalizer {
 public:
  // Patterns that are less exact than `least` are not used.
  Legalizer(rewrite::Rewriter& rewriter, const Target& target, rewrite::Exactness least);

  // One pass over the nodes that `may_change`. True if anything changed.
  bool run(const std::function<bool(const Node&)>& may_change);

  // Why the last pass could not lower the node; empty if no lowering concerned it.
  std::string obstacle_for(const Node& node) const;

 private:
  bool is_known_to_fit(const Node& node);
  bool lower(Node& node, const rewrite::Patterns& patterns, int depth, std::string& obstacle);
  bool settle(const std::vector<Node*>& pieces, int depth, std::string& obstacle);
  bool absorb(Node& piece, int depth);

  rewrite::Rewriter& rewriter_;
  const Target& target_;
  rewrite::Exactness least_;
  const std::function<bool(const Node&)>* may_change_ = nullptr;
  size_t failures_left_ = 0;
  std::vector<const Node*> on_backend_;  // by the id of the node's first output
  std::unordered_map<const Node*, std::string> obstacles_;
};

}  // namespace opfit::targets
