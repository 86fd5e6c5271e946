#include "kernels/movement/vector_kernels.hpp"

#include "kernels/cpu/dispatch.hpp"

namespace opfit::kernels {

OPFIT_DEFINE_DISPATCH(MovementKernels, movement_kernels, movement_table)

}  // namespace opfit::kernels
