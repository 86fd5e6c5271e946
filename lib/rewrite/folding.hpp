#pragma once

#include "ir/graph.hpp"

namespace opfit {

// The node's outputs, if they can be computed now and would not make the file much larger than its inputs do.
std::optional<std::vector<Array>> try_fold(const Node& node);

// Whether the tensor is a constant, or one that is stored small and expanded by DEQUANTIZE and DENSIFY.
bool is_stored_weight(const Tensor* tensor);

// The elements of such a tensor. Any other is an Error.
Array expanded_value(const Tensor* tensor);

}  // namespace opfit
