#pragma once

#include "ops/planner.hpp"

// The 8-bit operators as other runtimes round them. This predicts a device, and need not be fast.
namespace opfit::ops {

// Null if the operator's own kernel rounds as the settings ask.
Step step_with_device_rounding(const Call& call, Planner& planner);

// Scales a sum or product to steps of the output. Null for the reference kernels' way.
std::function<int32_t(int32_t)> device_rescaling(double factor, kernels::Rounding rounding);

}  // namespace opfit::ops
