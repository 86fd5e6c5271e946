#pragma once

#include "rewrite/pattern.hpp"

// The patterns that targets choose from.
namespace opfit::rewrite {

#define PATTERN(name) const Pattern& name();
#include "rewrite/lowering/patterns.def"
#undef PATTERN

}  // namespace opfit::rewrite
