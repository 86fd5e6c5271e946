#pragma once

#include "ops/definition.hpp"

namespace opfit::ops {

// A float FULLY_CONNECTED whose weights are quantised blockwise.
Step prepare_blockwise_product(const Call& call, Planner& planner);

}  // namespace opfit::ops
