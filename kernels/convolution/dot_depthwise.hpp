#pragma once

#include "kernels/convolution/interface.hpp"

namespace opfit::kernels {

// An 8-bit depthwise convolution on the dot product instruction. Null if there is none, or the layer does not suit it.
std::unique_ptr<Convolution> make_dot_depthwise(const ConvolutionSpec& spec, const ConvolutionKernels& vector);

}  // namespace opfit::kernels
