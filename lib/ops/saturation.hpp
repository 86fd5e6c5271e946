#pragma once

#include "ir/graph.hpp"
#include "ops/activation.hpp"

namespace opfit::ops {

// Outside these bounds, a change of the operand no longer changes the node's result by half a step of that many bits.
Bounds<float> distinguished_range(const Use& use, int bits);

// The same for all the readers of a tensor together.
Bounds<float> distinguished_range(const Tensor& tensor, int bits);

// Ends the name of a tensor whose channels the quantiser has multiplied by factors of their own.
inline constexpr std::string_view equalized_suffix = "~equalized";

}  // namespace opfit::ops
