#pragma once

#include "ops/window.hpp"

namespace opfit::ops {

// MediaPipe's MaxUnpooling2D as the pooling that it undoes: each axis's `input` is the size of the unpooled image, and
// its `output` that of `pooled`.
Window unpooling_window(const Shape& pooled, const Options& options);

}  // namespace opfit::ops
