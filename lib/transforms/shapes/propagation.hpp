#pragma once

#include "rewrite/pass.hpp"
#include "transforms/shapes/input_shapes.hpp"

namespace opfit::transforms {

// Gives the inputs these shapes, infers every shape that follows from static ones, and folds arithmetic on shapes.
//
// Where a fixed size changes, the change is carried into stored sizes and called subgraphs. An operator that cannot
// take it is an Error, and a shape that cannot be inferred becomes dynamic.
void propagate_shapes(PassContext& context, const std::vector<InputShape>& shapes);

// The same shapes, but with axis 0 as the model has it now.
std::vector<InputShape> with_original_batch(const Model& model, std::vector<InputShape> shapes);

}  // namespace opfit::transforms
