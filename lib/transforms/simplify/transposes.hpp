#pragma once

#include "rewrite/builder.hpp"
#include "transforms/simplify/cleanup.hpp"

namespace opfit::transforms {

// The permutation that made `x`, if a TRANSPOSE did: axis i of `x` is axis order[i] of the TRANSPOSE's input.
std::optional<Integers> transposition_of(const Tensor* x);
// The positions in the order of their values. For a permutation, that is its inverse.
Integers sorting_order(const Integers& values);

// Moves each TRANSPOSE down the graph, as far as that reduces the elements that are transposed. True if it moved any.
bool sink_transposes(Rewriter& rewriter, const CleanupScope& scope);

// One step of that: OP(TRANSPOSE(x))  ->  TRANSPOSE(OP(x))
const Pattern& sink_transpose();

}  // namespace opfit::transforms
