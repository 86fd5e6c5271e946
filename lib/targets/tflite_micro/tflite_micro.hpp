#pragma once

#include "targets/target.hpp"

namespace opfit::targets::micro {

Footprint footprint_of(const Model& model);
void fit_arena(PassContext& context, const Target& target);
void place_tensors(Model& model, const Target& target);

}  // namespace opfit::targets::micro
