#pragma once

#include "targets/target.hpp"

namespace opfit::targets {

std::vector<Rule> tim_vx_observed_rules();
std::vector<Rule> tim_vx_graph_rules();
Finding tim_vx_note(const Node& node);
std::string tim_vx_call(const Node& node);
}  // namespace opfit::targets
