#pragma once

#include "rewrite/rewriter.hpp"

namespace opfit::targets {

// The lowerings that only --runtime-version uses.
const Patterns& release_lowerings();

}  // namespace opfit::targets
