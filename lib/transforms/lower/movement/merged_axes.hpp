#pragma once

#include "transforms/engine.hpp"

namespace opfit::transforms {

// The result of a node that merge_axes() concerns, computed by operators of rank 4 at most.
Tensor* with_merged_axes(const Node& node, Builder& b);

}  // namespace opfit::transforms
