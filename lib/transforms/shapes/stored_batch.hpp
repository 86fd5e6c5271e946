#pragma once

#include <vector>

#include "rewrite/pass.hpp"
#include "transforms/shapes/input_shapes.hpp"

namespace opfit::transforms {

// Keras leaves the batch as -1 in an input's signature. Many backends ignore that, and read only the stored shape.

// Fixes each input whose only dynamic axis is the batch to its stored shape, unless `given` has another batch.
void fix_stored_batch(PassContext& context, const std::vector<InputShape>& given);

// The model as such a backend sees it: every tensor that has its stored shape for the stored batch is static. Nothing
// if no input has a dynamic batch.
std::optional<Model> with_stored_batch(const Model& model);

}  // namespace opfit::transforms
