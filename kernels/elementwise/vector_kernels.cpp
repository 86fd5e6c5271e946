#include "kernels/elementwise/vector_kernels.hpp"

#include "kernels/cpu/dispatch.hpp"

namespace opfit::kernels {

OPFIT_DEFINE_DISPATCH(ElementwiseKernels, elementwise_kernels, elementwise_table)

}  // namespace opfit::kernels
