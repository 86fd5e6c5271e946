#pragma once

#include "kernels/convolution/interface.hpp"

namespace opfit::kernels {

std::unique_ptr<Convolution> make_scalar_convolution(const ConvolutionSpec& spec);

}  // namespace opfit::kernels
