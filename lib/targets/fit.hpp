#pragma once

#include "targets/target.hpp"

// Whether one node fits a target.
namespace opfit::targets {

enum class Placement : uint8_t {
  backend,
  load_time,  // the backend folds it as it loads the model
  boundary,   // on the CPU, but only to convert an input or output; see Target::Boundary
  host,       // on the CPU, or nowhere if the backend has no fallback
};

void append_text(std::string& text, Placement placement);

struct Violation {
  std::string rule;
  std::string must;
  std::string found;
  std::string remedy;
  FailureMode failure = FailureMode::none;
  std::string remedy_flag;
};

void append_text(std::string& text, const Violation& violation);

// Every rule that the node breaks.
std::vector<Violation> violations_of(const Node& node, const Target& target);

// The rules on the whole model that it breaks.
std::vector<Violation> violations_of(const Model& model, const Target& target);

// The first broken rule in the model, with its operator. Nothing if the model fits.
Finding first_violation(const Model& model, const Target& target);

FailureMode failure_mode_of(const std::vector<Violation>& violations);

// Whether the backend would claim the node, and then fail or compute it wrongly.
bool fails_on_target(const Node& node, const Target& target);

Placement placement_of(const Node& node, const Target& target);

// In nanoseconds, where the node runs.
double estimated_time(const Node& node, Placement placement, const Target& target);

inline bool fits(const Node& node, const Target& target) { return placement_of(node, target) != Placement::host; }

}  // namespace opfit::targets
