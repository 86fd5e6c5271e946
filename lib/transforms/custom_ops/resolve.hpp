#pragma once

#include "rewrite/pass.hpp"

namespace opfit::transforms {

// Warns of unknown custom operators, and fails on known ones whose options are malformed.
void check_custom_ops(PassContext& context, const Patterns& patterns);

// Replaces custom operators with builtins, by the first of the patterns that applies.
void resolve_custom_ops(PassContext& context, const Patterns& patterns);

}  // namespace opfit::transforms
