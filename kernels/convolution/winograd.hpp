// A float 3 x 3 convolution in a quarter of the multiplications. It works on tiles of 4 x 4 outputs, whose rounding
// errors follow the tile's largest input. So equal windows can give results that differ in their last bits. An input
// with a NaN, an infinity or a far larger value than its neighbours goes to the direct kernel.
#pragma once

#include "kernels/convolution/convolution.hpp"

namespace opfit::kernels {

// The weights of both kernels take this many times the memory.
inline constexpr size_t winograd_growth = 5;

// Whether the layer can run this way, and would be faster.
bool suits_winograd(const ConvolutionSpec& spec, const ConvolutionKernels& vector);

std::unique_ptr<Convolution> make_winograd(const ConvolutionSpec& spec, const ConvolutionKernels& vector);

}  // namespace opfit::kernels
