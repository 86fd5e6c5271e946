#include "ops/control/variables.hpp"

#include <algorithm>

#include "ops/definition.hpp"

namespace opfit::ops {
namespace {

Shapes infer_var_handle(const Call& call) {
  require_dtype(call.out(), DType::RESOURCE, "the output");
  return {call.out().shape()};
}

Step prepare_var_handle(const Call& call, Planner& planner) {
  ModelState& state = planner.state();
  const int32_t index =
      state.variable_indices.try_emplace(variable_key(call.node), state.variables.size()).first->second;
  state.variables.resize(state.variable_indices.size());
  return
      [&handle = call.out(), index] { std::fill_n(handle.data<int32_t>(), std::max<size_t>(handle.size(), 1), index); };
}

ModelState::Variable& variable_of(const Call& call, Planner& planner) {
  require_dtype(call.in(), DType::RESOURCE, "the handle");
  const int32_t index = *call.in().data<int32_t>();
  require(index >= 0 && index < std::ssize(planner.state().variables), "the handle does not refer to a variable");
  return planner.state().variables[index];
}

Step prepare_read_variable(const Call& call, Planner& planner) {
  return [&call, &planner] {
    const ModelState::Variable& variable = variable_of(call, planner);
    require(variable.type.has_value(), "the variable has not been assigned");
    require_dtype(call.out(), variable.type->dtype, "the output");
    planner.resize(call.out(), variable.type->shape);
    std::copy_n(variable.data.data(), variable.data.size(), call.out().bytes);
  };
}

Step prepare_assign_variable(const Call& call, Planner& planner) {
  planner.hold(call.in(In::value).type.byte_size());
  return [&call, &planner, &value = call.in(In::value), size = call.in(In::value).type.byte_size()] {
    ModelState::Variable& variable = variable_of(call, planner);
    variable.type = value.type;
    variable.data.assign(value.bytes, value.bytes + size);
  };
}

}  // namespace

std::string variable_key(const Node& handle) {
  return cat(handle.options[opt::container], std::string_view("\0", 1), handle.options[opt::shared_name]);
}

std::string accessed_variable(const Node& access) {
  const Node* handle = access.input(In::resource)->producer();
  return handle != nullptr && handle->op == Op::VAR_HANDLE ? variable_key(*handle) : "";
}

Definition var_handle() {
  return {.op = Op::VAR_HANDLE,
          .options_table = "VarHandleOptions",
          .inputs = 0,
          .kind = OperatorKind::stateful,
          .infer = infer_var_handle,
          .prepare = prepare_var_handle};
}

Definition read_variable() {
  return {.op = Op::READ_VARIABLE,
          .options_table = "ReadVariableOptions",
          .kind = OperatorKind::stateful,
          .prepare = prepare_read_variable};
}

Definition assign_variable() {
  return {.op = Op::ASSIGN_VARIABLE,
          .options_table = "AssignVariableOptions",
          .inputs = 2,
          .outputs = 0,
          .kind = OperatorKind::stateful,
          .prepare = prepare_assign_variable};
}

}  // namespace opfit::ops
