#pragma once

#include "rewrite/pattern.hpp"

namespace opfit::rewrite {

// Those that turn custom operators into builtins, in the order in which they are tried.
const Patterns& custom_operator_patterns();

// Those that make a graph smaller, whatever it is for.
const Patterns& cleanup_patterns();

#define PATTERN(name) const Pattern& name();
#include "rewrite/cleanup/patterns.def"
#include "rewrite/custom/patterns.def"
#undef PATTERN

}  // namespace opfit::rewrite
