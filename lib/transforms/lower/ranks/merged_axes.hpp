#pragma once

#include "rewrite/builder.hpp"

namespace opfit::transforms {

// A TRANSPOSE of a tensor with these sizes.
struct Permutation {
  Shape sizes;
  Integers order;
};

// The same movement without axes of size 1, and with the axes that stay adjacent merged.
Permutation merged_permutation(const Shape& shape, const Integers& order);

// The result of a node that merge_axes() concerns, computed by operators of rank 4 at most.
Tensor* with_merged_axes(const Node& node, Builder& b);

// The inputs of an elementwise node, reshaped so that they broadcast as before with no more than this many axes.
Tensors merged_operands(const Node& node, Builder& b, int max_axes);

}  // namespace opfit::transforms
