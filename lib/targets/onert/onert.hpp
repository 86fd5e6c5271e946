#pragma once

#include "targets/target.hpp"

// The parts of the target for Samsung's onert.
namespace opfit::targets::nnfw {

bool knows_type(DType dtype);
std::vector<Rule> type_rules();
std::vector<Rule> parameter_rules();
std::vector<ModelRule> model_rules();
Finding shared_control_flow_input(const Node& node);
Finding loop_that_never_runs(const Model& model);
bool computes_wrongly(const Node& node, std::string_view rule);
Finding note(const Node& node);

}  // namespace opfit::targets::nnfw
