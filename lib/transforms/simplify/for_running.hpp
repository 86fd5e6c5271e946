#pragma once

#include "ir/model.hpp"

namespace opfit::transforms {

// The model as opfit's runtime is fastest on it: composites inlined, transposes cancelled, and attention without
// repeated keys. Subgraphs keep their numbers. Weights are neither read nor copied.
Model simplified_for_running(const Model& model);

}  // namespace opfit::transforms
