#pragma once

#include "kernels/convolution/interface.hpp"

namespace opfit::kernels {

// An 8-bit 3 x 3 convolution in four ninths of the multiplications, with exactly the same results. It is for
// instruction sets that multiply in 16 bits anyway. Null for the others, and if the layer does not suit it.
std::unique_ptr<Convolution> make_byte_winograd(const ConvolutionSpec& spec, const ConvolutionKernels& vector);

}  // namespace opfit::kernels
