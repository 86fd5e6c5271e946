#include "kernels/convolution/vector_kernels.hpp"

#include "kernels/cpu/dispatch.hpp"

namespace opfit::kernels {

OPFIT_DEFINE_DISPATCH(ConvolutionKernels, convolution_kernels, convolution_table)

}  // namespace opfit::kernels
