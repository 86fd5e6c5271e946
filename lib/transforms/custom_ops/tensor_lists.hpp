#pragma once

#include "transforms/engine.hpp"

namespace opfit::transforms {

// Turns each TensorList into a tensor with one more axis than its elements, in all the subgraphs that it passes
// through.
Pass resolve_tensor_lists();

const Pattern& tensor_list_as_tensor();

}  // namespace opfit::transforms
