#pragma once

#include "targets/target.hpp"

namespace opfit::targets {

// For a target file that stands alone, and so may say nothing about types.
Rule litert_kernel_rule();

}  // namespace opfit::targets
