#pragma once

#include "ir/model.hpp"

// When VeriSilicon's driver removes a reshape, it reconnects only one operand of each reader. Many operators end in a
// reshape there, so no computed tensor is safe to read twice. ADD and MUL are not affected.
namespace opfit::transforms {

// The index of the first operand that repeats an earlier one, or that comes from the same RESHAPE.
std::optional<size_t> repeated_operand(const Node& node);
std::vector<Op> operators_that_lose_repeats();

}  // namespace opfit::transforms
