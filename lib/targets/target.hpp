#pragma once

#include <functional>
#include <optional>

#include "ir/model.hpp"
#include "rewrite/rewriter.hpp"

namespace opfit::targets {

// What a rule found on a node that breaks it, such as "it is 4x4"; nothing if the node keeps it.
using Finding = std::optional<std::string>;

// One constraint of a backend. The same value is the check, the user's message and the row in the docs:
//   CONV_2D 'stem': the stride must be at most 3; it is 4x4 [conv-stride]
struct Rule {
  std::string id;
  std::vector<Op> ops;  // empty for every operator
  std::string must;
  std::string remedy;  // what the user can do that `convert` cannot, if anything
  // Only nodes of accepted operators that are valid by their definitions are checked.
  std::function<Finding(const Node&)> violation;

  bool applies_to(Op op) const;
};

// A constraint on the model as a whole.
struct ModelRule {
  std::string id;
  std::string must;
  std::function<Finding(const Model&)> violation;
};

// A backend, as data.
struct Target {
  std::string_view name;
  std::string_view title;
  std::string_view provenance;  // what the rules were taken from, and what they were tried on
  // Whether operators that do not fit run on the CPU instead. If not, one of them stops the whole model.
  bool has_fallback = true;
  std::vector<Op> operators;
  std::vector<Rule> rules;
  std::vector<ModelRule> model_rules;

  // Tried in order on each node that does not fit. They chain, and one stands only if all its pieces end up fitting.
  rewrite::Patterns lowerings;
  // Tried first, on every node, whether it fits or not.
  rewrite::Patterns improvements;
  // Runs after the lowerings, to mend what breaks a rule on the whole model. True if it changed anything. May be null.
  bool (*workaround)(rewrite::Rewriter&) = nullptr;
  // For lowerings that are known to cost more than they save in some places: what the summary tells the user.
  std::vector<std::pair<const rewrite::Pattern*, std::string_view>> cautions;

  // Whether the backend computes the node once, as it loads the model. May be null.
  bool (*folds_at_load)(const Node&) = nullptr;
  // For a node that fits: the call in the backend's own terms, such as "even_split3 axis=3". May be null.
  std::string (*backend_call)(const Node&) = nullptr;
  // For a node that fits: anything more that the user must know, or nothing. May be null.
  Finding (*remark)(const Node&) = nullptr;
};

const std::vector<const Target*>& all_targets();
// An unknown name is an Error.
const Target& target_named(std::string_view name);

// The operators, rules and lowerings, in Markdown.
std::string manual_of(const Target& target);

}  // namespace opfit::targets
