#include <cstring>

#include "ops/layout/copy_plan.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

CopyPlan filled_with(const Operand* value, const Operand& out, Planner& planner) {
  return CopyPlan(out.dtype(), planner).fill(out.shape(), value, out.quant(), out, view_of(out.shape()));
}

Shapes infer_fill(const Call& call) {
  require_element(call.in(In::data), call.out().dtype(), "the value");
  return {sizes_in(call.in(In::shape), "the shape")};
}

Step prepare_fill(const Call& call, Planner& planner) { return filled_with(&call.in(In::data), call.out(), planner); }

Step prepare_zeros_like(const Call& call, Planner& planner) { return filled_with(nullptr, call.out(), planner); }

int one_hot_axis(const Call& call) { return call.in().shape().with_inserted(0, 1).axis(call.options()[opt::axis]); }

Shapes infer_one_hot(const Call& call) {
  const DType indices = call.in(In::indices).dtype();
  require(indices == INT32 || indices == INT64, "the indices are ", indices, ", expected int32 or int64");
  require_element(call.in(In::data), call.out().dtype(), "the on value");
  require_element(call.in(In::otherwise), call.out().dtype(), "the off value");
  const Dim depth = call.in(In::count).integer();
  require(depth >= 0, "the depth is ", depth);
  return {call.in().shape().with_inserted(one_hot_axis(call), depth)};
}

AxisMap one_hot_axes(const Call& call) { return same_axes(call, In::indices).with_inserted(one_hot_axis(call)); }

// An index outside the depth gives only off values.
Step prepare_one_hot(const Call& call, Planner& planner) {
  const Operand& out = call.out();
  const int axis = one_hot_axis(call);
  const Dim outer = out.shape().elements(0, axis);
  const Dim depth = out.shape()[axis];
  const Dim inner = out.shape().elements(axis + 1, out.rank());
  const size_t width = element_size(out.dtype());
  return [=, &out, &indices = call.in(In::indices), &on = call.in(In::data),
          turn_off = filled_with(&call.in(In::otherwise), out, planner)] {
    turn_off();
    for (Dim row = 0; row < outer; ++row)
      for (Dim i = 0; i < inner; ++i) {
        const Dim index = load_integer(indices.dtype(), indices.bytes, row * inner + i);
        if (index >= 0 && index < depth)
          std::memcpy(out.bytes + ((row * depth + index) * inner + i) * width, on.bytes, width);
      }
  };
}

}  // namespace

Definition fill() {
  return {.op = Op::FILL,
          .traits = data_movement,
          .options_table = "FillOptions",
          .inputs = 2,
          .types = movable_types(),
          .shape_operands = {In::shape},
          .infer = infer_fill,
          .axes = {fixed_axes},
          .prepare = prepare_fill,
          .type_versions = {{BOOL, 2}, {STRING, 2}, {INT8, 3}, {INT16, 3}, {FLOAT16, 4}}};
}

Definition zeros_like() {
  return {.op = Op::ZEROS_LIKE,
          .options_table = "ZerosLikeOptions",
          .kind = OperatorKind::shape_only,
          .types = {FLOAT32, INT32, INT64},
          .infer = infer_same_type,
          .axes = {broadcast_axes},
          .prepare = prepare_zeros_like};
}

Definition one_hot() {
  return {.op = Op::ONE_HOT,
          .traits = data_movement,
          .second_data_operand = In::otherwise,
          .options_table = "OneHotOptions",
          .inputs = 4,
          .types = {FLOAT32, INT8, UINT8, INT32, INT64, BOOL},
          .shape_operands = {In::count},
          .infer = infer_one_hot,
          .axes = {one_hot_axes},
          .prepare = prepare_one_hot};
}

}  // namespace opfit::ops
