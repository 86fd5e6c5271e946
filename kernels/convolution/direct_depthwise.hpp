#pragma once

#include "kernels/convolution/interface.hpp"

namespace opfit::kernels {

// The usual float depthwise convolutions, without a staged copy of the input. Null for any other convolution.
std::unique_ptr<Convolution> make_direct_depthwise(const ConvolutionSpec& spec, const ConvolutionKernels& vector);

}  // namespace opfit::kernels
