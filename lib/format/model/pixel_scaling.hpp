#pragma once

#include "ir/model.hpp"

namespace opfit::format {

// Gives inputs the mean and standard deviation that TFLITE_METADATA has for them. An entry that cannot be read gives
// none, since runtimes do not need it.
void read_pixel_scaling(Model& model);

}  // namespace opfit::format
