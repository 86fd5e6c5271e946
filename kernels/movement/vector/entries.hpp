// The functions that the table in movement.cpp takes from other files.
#pragma once

#include "kernels/movement/vector_kernels.hpp"

namespace opfit::kernels::OPFIT_ISA {

void transpose_plane(const PlaneJob& job);
void resize_bilinear(const ResizeJob& job);

}  // namespace opfit::kernels::OPFIT_ISA
