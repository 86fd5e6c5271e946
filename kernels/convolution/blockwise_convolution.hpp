#pragma once

#include <span>

#include "kernels/convolution/interface.hpp"

namespace opfit::kernels {

// Blocks hold a multiple of this many inputs.
inline constexpr size_t block_unit = 4;

// A matrix product of float rows, each quantised over its own range, with int8 weights that have a scale for each
// block of `block` inputs. `spec` is a float matrix product with outputs first, and `scales` are [output][block].
std::unique_ptr<Convolution> make_blockwise_convolution(const ConvolutionSpec& spec, size_t block,
                                                        std::span<const float> scales,
                                                        const ConvolutionKernels& vector);

}  // namespace opfit::kernels
