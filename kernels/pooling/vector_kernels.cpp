#include "kernels/pooling/vector_kernels.hpp"

#include "kernels/cpu/dispatch.hpp"

namespace opfit::kernels {

OPFIT_DEFINE_DISPATCH(PoolingKernels, pooling_kernels, pooling_table)

}  // namespace opfit::kernels
