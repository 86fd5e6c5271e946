// A float 3 x 3 convolution in a quarter of the multiplications. It works on tiles of 4 x 4 outputs, whose rounding
// errors follow the tile's largest input. So equal windows can give results that differ in their last bits, and an
// infinity or a NaN spreads over its tile.
#pragma once

#include "kernels/convolution/convolution.hpp"

namespace opfit::kernels {

// The transformed weights take this many times the memory.
inline constexpr size_t winograd_growth = 4;

// Whether the layer can run this way, and would be faster.
bool suits_winograd(const ConvolutionSpec& spec, const ConvolutionKernels& vector);

std::unique_ptr<Convolution> make_winograd(const ConvolutionSpec& spec, const ConvolutionKernels& vector);

}  // namespace opfit::kernels
