#pragma once

#include "targets/target.hpp"

namespace opfit::targets::gpu {

std::vector<Rule> coded_rules();

// Whether the node is a DEQUANTIZE of float16 weights that the accelerator reads itself.
bool expands_half_weights(const Node& node);

}  // namespace opfit::targets::gpu
