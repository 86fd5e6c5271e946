#pragma once

#include "ir/graph.hpp"
#include "ops/window.hpp"

namespace opfit::ops {

// How a TensorFlow pooling, convolution or the like slides along each spatial axis of `input`. `filter` is null for an
// operator that has none.
std::vector<WindowAxis> tensorflow_window(const Options& options, const Shape& input, const Shape* filter);

}  // namespace opfit::ops
