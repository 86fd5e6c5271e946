#pragma once

#include "target/target.hpp"

namespace opfit::target {

std::vector<Rule> tim_vx_rules();
std::string tim_vx_call(const Node& node);
// The operators that the delegate maps.
std::vector<Op> tim_vx_operators();

}  // namespace opfit::target
