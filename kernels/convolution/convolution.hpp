#pragma once

#include "kernels/convolution/interface.hpp"

namespace opfit::kernels {

// Chooses the kernel. With no vector kernels this is the plain scalar loop.
std::unique_ptr<Convolution> make_convolution(const ConvolutionSpec& spec, const ConvolutionKernels* vector);

// Whether that gives a RowConvolution.
bool runs_by_rows(const ConvolutionSpec& spec, const ConvolutionKernels& vector);

}  // namespace opfit::kernels
