#pragma once

#include "transforms/simplify/cleanup.hpp"

namespace opfit::targets {

// For a Circle output without a target, which is likely to go to onert: replaces the forms that onert accepts and then
// computes wrongly, and leaves those that it refuses. If onert would still run the model wrongly, that is a refusal.
void avoid_onert_faults(PassContext& context, transforms::CleanupScope scope);

}  // namespace opfit::targets
