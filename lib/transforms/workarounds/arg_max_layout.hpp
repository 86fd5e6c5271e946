#pragma once

#include "ir/model.hpp"

// TIM-VX gives the result of ARG_MAX or ARG_MIN the layout of its input, which has one axis more. Most operators pass
// that layout on, until a TRANSPOSE fails on it. A RESHAPE starts a new layout.
namespace opfit::transforms {

// Whether the tensor may have such a layout.
bool has_arg_max_layout(const Tensor& tensor);

}  // namespace opfit::transforms
