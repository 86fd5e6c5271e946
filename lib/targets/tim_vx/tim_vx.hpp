#pragma once

#include "targets/target.hpp"

namespace opfit::targets {

std::string tim_vx_call(const Node& node);
}  // namespace opfit::targets
