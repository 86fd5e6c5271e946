#pragma once

#include "kernels/elementwise/vector_kernels.hpp"
#include "ops/definition.hpp"

namespace opfit::ops {

// Whether there are vector kernels for the instruction set and the call's element type.
bool has_vector_binary(const Call& call, const Planner& planner);

// Broadcasts, on all threads. Fills in the function's element type.
Step vector_binary_step(const Call& call, Planner& planner, kernels::BinaryFunction function);

}  // namespace opfit::ops
