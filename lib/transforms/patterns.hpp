#pragma once

#include "ops/operators.hpp"
#include "rewrite/builder.hpp"

namespace opfit::transforms {

// Those that turn custom operators into builtins, in the order in which they are tried.
const Patterns& custom_operator_patterns();

// Those that make a graph smaller, whatever it is for.
const Patterns& cleanup_patterns();

// Those that make it faster too, and that only --optimize or a target asks for.
const Patterns& optimizing_patterns();

// Those that replace an operator with others that a backend may have, in the order in which they are tried.
const Patterns& lowering_patterns();

#define PATTERN(name) const Pattern& name();
#include "transforms/custom_ops/patterns.def"
#include "transforms/lower/patterns.def"
#include "transforms/simplify/optimizations.def"
#include "transforms/simplify/patterns.def"
#undef PATTERN

}  // namespace opfit::transforms
