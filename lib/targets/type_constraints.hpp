#pragma once

#include "targets/target.hpp"
#include "targets/toml_values.hpp"

namespace opfit::targets {

// The keys of a target file's constraints, each with the function that makes its rule for these operators.
using ConstraintReader = Rule (*)(const toml::node& value, const std::vector<Op>& operators);
using ConstraintKeys = std::vector<std::pair<std::string, ConstraintReader>>;

// Those on element types and quantisation.
ConstraintKeys type_constraint_keys();

// Limits the rule to nodes whose main input has one of these types.
void restrict_to_types(Rule& rule, const toml::node& types);

}  // namespace opfit::targets
