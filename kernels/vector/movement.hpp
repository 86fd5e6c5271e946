// The functions in MovementKernels.
#pragma once

#include "kernels/movement_kernels.hpp"

namespace opfit::kernels::OPFIT_ISA {

void transpose_plane(const PlaneJob& job);
void resize_bilinear(const ResizeJob& job);

extern const MovementKernels movement;

}  // namespace opfit::kernels::OPFIT_ISA
