#pragma once

#include "targets/target.hpp"

namespace opfit::targets {

std::vector<Rule> tim_vx_rules();
std::string tim_vx_call(const Node& node);
// The operators that the delegate maps.
std::vector<Op> tim_vx_operators();

}  // namespace opfit::targets
