#pragma once

#include "rewrite/pass.hpp"

namespace opfit::transforms {

// Warns of unknown custom operators, and fails on known ones whose options are malformed.
Pass check_custom_ops(Patterns patterns);

// Replaces custom operators with builtins, by the first of the patterns that applies.
Pass resolve_custom_ops(Patterns patterns);

}  // namespace opfit::transforms
