#include "kernels/reduction/axis_reduction.hpp"
#include "ops/definition.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

int compared_axis(const Call& call) { return call.in().shape().axis(call.in(In::axes).integer()); }

Shapes infer_arg_extreme(const Call& call) {
  const DType result = call.out().dtype();
  require(result == INT32 || result == INT64, "the output is ", result, ", expected int32 or int64");
  const int axis = compared_axis(call);
  const Shape shape = call.in().shape().without(axis);
  require(call.in().shape()[axis] > 0 || shape.elements() == 0, "axis ", axis, " is empty");
  return {shape};
}

AxisMap arg_extreme_axes(const Call& call) { return same_axes(call).without(compared_axis(call)); }

Step prepare_arg_extreme(const Call& call, Planner& planner) {
  const Shape& shape = call.in().shape();
  const int axis = compared_axis(call);
  require(shape[axis] <= INT32_MAX, "axis ", axis, " of ", shape, " is too long to search");
  const kernels::ArgExtreme search{
      .shape = {static_cast<size_t>(shape.elements(0, axis)), static_cast<size_t>(shape[axis]),
                static_cast<size_t>(shape.elements(axis + 1, shape.rank()))},
      .largest = call.node.op == Op::ARG_MAX,
      .wide_indices = call.out().dtype() == INT64};
  const DType stored = call.in().dtype() == BOOL ? UINT8 : call.in().dtype();
  planner.describe(cat("arg-min-max ", kernels::name_of(planner.isa())));
  return dispatch<float, int8_t, uint8_t, int32_t>(stored, [&]<class T>(T) -> Step {
    return [search, &call, &threads = planner.threads(), vector = kernels::movement_kernels(planner.isa())] {
      kernels::arg_extreme_along(search, vector, call.in().data<T>(), call.out().bytes, threads);
    };
  });
}

Definition arg_min_max(Op op, std::string_view options_table) {
  return {.op = op,
          .traits = compares_values,
          .options_table = options_table,
          .inputs = 2,
          .types = {FLOAT32, INT8, UINT8, INT32, BOOL},
          .shape_operands = {In::axes},
          .infer = infer_arg_extreme,
          .axes = {arg_extreme_axes, in_any_order},
          .quantization = {Role::reads},
          .prepare = prepare_arg_extreme,
          .type_versions = {{INT8, 2}, {BOOL, 3}}};
}

}  // namespace

Definition arg_max() { return arg_min_max(Op::ARG_MAX, "ArgMaxOptions"); }
Definition arg_min() { return arg_min_max(Op::ARG_MIN, "ArgMinOptions"); }

}  // namespace opfit::ops
