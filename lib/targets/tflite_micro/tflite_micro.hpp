#pragma once

#include "targets/target.hpp"

namespace opfit::targets::micro {

Footprint footprint_of(const Model& model);

}  // namespace opfit::targets::micro
