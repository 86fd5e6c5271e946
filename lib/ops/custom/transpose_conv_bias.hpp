#pragma once

#include "ir/options.hpp"
#include "ir/shape.hpp"
#include "kernels/convolution/transposed_convolution.hpp"

namespace opfit::ops {

// The sizes of a Convolution2DTransposeBias, from an NHWC input and an OHWI filter.
kernels::TransposedWindow transpose_conv_bias_window(const Shape& input, const Shape& filter, const Options& options);

}  // namespace opfit::ops
