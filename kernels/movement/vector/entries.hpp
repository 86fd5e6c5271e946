// The table in movement.cpp, and the functions that it takes from other files.
#pragma once

#include "kernels/movement/vector_kernels.hpp"

namespace opfit::kernels::OPFIT_ISA {

extern const MovementKernels movement_table;

void transpose_plane(const PlaneJob& job);
void resize_bilinear(const ResizeJob& job);

}  // namespace opfit::kernels::OPFIT_ISA
