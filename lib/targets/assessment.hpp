#pragma once

#include <map>

#include "ir/model.hpp"
#include "rewrite/pass.hpp"
#include "targets/fit.hpp"

namespace opfit::targets {

struct NodeVerdict {
  size_t subgraph = 0;
  size_t index = 0;
  Origin origin;
  std::string op;
  std::string name;  // of its first output
  std::string label;
  Placement placement = Placement::host;
  std::string call;  // on the backend
  std::string remark;
  std::vector<Violation> violations;  // on the host
  std::string obstacle;               // why no lowering helped, where one was tried
};

// How much of a model a backend takes.
struct Assessment {
  const Target* target = nullptr;
  std::vector<NodeVerdict> nodes;
  // A partition is a group of operators that the backend runs without returning to the CPU. Summed over the subgraphs.
  size_t partitions = 0;
  std::optional<double> estimated_ms;  // for each operator once, if the target has measured costs
  std::vector<Violation> violations;   // of the rules on the whole model
  std::optional<Footprint> footprint;  // if the model fits, apart from its budgets

  size_t count(Placement placement) const;
  // Not counting those that the backend folds as it loads the model.
  size_t operators() const { return nodes.size() - count(Placement::load_time); }
  // The first node that fails in the worst way, or null if none fails.
  const NodeVerdict* worst_failure() const;
  // Whether the backend would run the model without an error, and give wrong results.
  bool is_silently_wrong() const;
  bool fits() const { return count(Placement::host) == 0 && violations.empty(); }
  // Each distinct remark, after its operator's name, with how often it is made.
  std::map<std::string, size_t> remarks() const;
};

// "5 of 6 operators (83%) on xnnpack, in 2 partitions".
void append_text(std::string& text, const Assessment& assessment);

// Spelling out the backend's calls is a good part of the work, so it can be left out.
Assessment assess(const Model& model, const Target& target, bool lists_calls = true, const Obstacles& obstacles = {});

}  // namespace opfit::targets
