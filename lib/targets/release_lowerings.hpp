#pragma once

#include "transforms/engine.hpp"

namespace opfit::targets {

// The lowerings that only --runtime-version uses.
const rewrite::Patterns& release_lowerings();

}  // namespace opfit::targets
