#pragma once

#include "ir/model.hpp"

namespace opfit::transforms {

// The metadata entry `min_runtime_version`, raised to what the model's operators need. It is never lowered, and an
// entry that states no version stays as it is.
Bytes raised_runtime_version(const Bytes& entry, const Model& model);

}  // namespace opfit::transforms
