#pragma once

#include "ir/model.hpp"

namespace opfit::transforms {

// Whether a RELU6 or RELU_N1_TO_1 changes nothing, since its input's producer ends in the same clamp.
bool repeats_clamp(const Node& node);

}  // namespace opfit::transforms
