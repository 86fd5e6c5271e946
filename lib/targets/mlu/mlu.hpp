#pragma once

#include "targets/target.hpp"

// The parts of the target for Cambricon's MLU.
namespace opfit::targets::cnml {

inline constexpr int highest_rank = 4;

std::vector<Rule> rules();
std::string backend_call(const Node& node);
Finding note(const Node& node);

}  // namespace opfit::targets::cnml
