#include "kernels/convolution/vector_kernels.hpp"

#include "kernels/cpu/dispatch.hpp"

namespace opfit::kernels {

OPFIT_DEFINE_DISPATCH(ConvolutionKernels, vector_convolution_kernels, convolution_table)

#if defined(__x86_64__)
OPFIT_DECLARE_TABLE(avx512vnni, ConvolutionKernels, amx_table)
#endif

const ConvolutionKernels* convolution_kernels(Isa isa) {
#if defined(__x86_64__)
  if (isa == Isa::amx) return &avx512vnni::amx_table;
#endif
  return vector_convolution_kernels(isa);
}

}  // namespace opfit::kernels
