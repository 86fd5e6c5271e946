#pragma once

#include "rewrite/pass.hpp"

namespace opfit::transforms {

// Turns each TensorList into a tensor with one more axis than its elements, in all the subgraphs that it passes
// through. With `infers_shapes`, the shapes that then follow are made static.
void resolve_tensor_lists(PassContext& context, bool infers_shapes);

const Pattern& tensor_list_as_tensor();

}  // namespace opfit::transforms
