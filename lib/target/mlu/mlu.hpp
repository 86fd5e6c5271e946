#pragma once

#include "target/target.hpp"

// The parts of the target for Cambricon's MLU.
namespace opfit::target::cnml {

inline constexpr int highest_rank = 4;

std::vector<Rule> rules();
std::string backend_call(const Node& node);
Finding remark(const Node& node);

}  // namespace opfit::target::cnml
