#pragma once

#include "ir/model.hpp"

namespace opfit::transforms {

// The model as opfit's runtime is fastest on it: composites inlined, transposes cancelled, and attention without
// repeated keys. Subgraphs keep their numbers. Hardly any weights are read or copied.
Model simplified_for_running(const Model& model);

}  // namespace opfit::transforms
