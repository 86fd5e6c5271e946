// 8-bit depthwise convolutions on the dot product instruction.
#pragma once

#include "kernels/convolution/row_convolution.hpp"

namespace opfit::kernels {

bool suits_dot_depthwise(const ConvolutionSpec& spec, const ConvolutionKernels& vector);
std::unique_ptr<RowConvolution> make_dot_depthwise(const ConvolutionSpec& spec, const ConvolutionKernels& vector);

}  // namespace opfit::kernels
