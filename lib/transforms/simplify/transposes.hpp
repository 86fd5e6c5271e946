#pragma once

#include "transforms/simplify/cleanup.hpp"

namespace opfit::transforms {

// Moves each TRANSPOSE down the graph, as far as that reduces the elements that are transposed. True if it moved any.
bool sink_transposes(Rewriter& rewriter, const CleanupScope& scope);

// One step of that: OP(TRANSPOSE(x))  ->  TRANSPOSE(OP(x))
const Pattern& sink_transpose();

}  // namespace opfit::transforms
