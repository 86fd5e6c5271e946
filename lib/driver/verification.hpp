#pragma once

#include "driver/convert.hpp"

namespace opfit {

// Judges the written model, as read back, against the untouched input, and sets the conversion's status. Across a
// checkpoint it judges the steps on each side on their own.
void verify_conversion(Conversion& conversion, const Model& original, const std::deque<Checkpoint>& checkpoints,
                       const Model& converted, const Model& written, const ConvertOptions& options);

}  // namespace opfit
