// The usual float depthwise convolutions, without a staged copy of the input.
#pragma once

#include "kernels/convolution/row_convolution.hpp"

namespace opfit::kernels {

bool suits_direct_depthwise(const ConvolutionSpec& spec, const ConvolutionKernels& vector);
std::unique_ptr<RowConvolution> make_direct_depthwise(const ConvolutionSpec& spec, const ConvolutionKernels& vector);

}  // namespace opfit::kernels
