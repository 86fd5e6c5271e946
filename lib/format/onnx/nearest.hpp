#pragma once

#include "format/onnx/mapping.hpp"

// For RESIZE_NEAREST_NEIGHBOR. `image` is the input's shape, channels last and with dynamic_dim.
namespace opfit::onnx {

// Whether it enlarges by whole factors, and gives each pixel equally often.
bool repeats_pixels(const Site& s, const Shape& image);

// `x` and the result are channels first.
Value nearest_by_gather(const Site& s, Value x, const Shape& image);

}  // namespace opfit::onnx
