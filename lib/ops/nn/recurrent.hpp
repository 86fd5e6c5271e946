#pragma once

#include "ops/call.hpp"

namespace opfit::ops {

// What the recurrent layers share.

// Unlike other layers, they may have TANH.
auto recurrent_activation(Activation activation) -> float (*)(float);

// Requires a variable tensor of `batch` rows of `size` elements.
void check_state(const Operand& state, std::string_view role, DType dtype, size_t batch, size_t size);

}  // namespace opfit::ops
