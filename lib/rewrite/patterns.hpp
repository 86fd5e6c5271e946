#pragma once

#include "rewrite/pattern.hpp"

namespace opfit::rewrite {

// Those that turn custom operators into builtins, in the order in which they are tried.
const Patterns& custom_operator_patterns();

}  // namespace opfit::rewrite
