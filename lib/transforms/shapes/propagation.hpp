#pragma once

#include "transforms/engine.hpp"
#include "transforms/shapes/input_shapes.hpp"

namespace opfit::transforms {

// Gives the inputs these shapes, infers every shape that follows from static ones, and folds arithmetic on shapes.
//
// Where a fixed size changes, the stored shapes after it no longer count: an operator that cannot take the new size is
// an Error, and a shape that cannot be inferred becomes dynamic.
Pass propagate_shapes(std::vector<InputShape> shapes);

}  // namespace opfit::transforms
