#pragma once

#include "transforms/engine.hpp"

namespace opfit::transforms {

// Works out every shape that follows from static ones, folding the arithmetic on shapes as it goes.
//
// `resized` are inputs that were given another size where the file had a fixed one. What the file says of the tensors
// after them is void: a node that cannot take the new size is an Error, and a shape that cannot be inferred is dynamic.
void freeze_shapes(Rewriter& rewriter, const Tensors& resized);

}  // namespace opfit::transforms
