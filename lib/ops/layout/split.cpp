#include <algorithm>
#include <utility>

#include "ops/layout/copy_plan.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

// How an input is cut along one axis, with a length for each output.
struct SplitSizes {
  const Operand& input;
  int axis;
  Shape lengths;
};

Dim count_of_parts(const Call& call, opt::Field<int64_t> option) {
  const auto count = static_cast<Dim>(call.outputs.size());
  const int64_t declared = call.options()[option];
  if (declared != count) fail(option.name, " is ", declared, ", but it has ", count_of(count, "output"));
  return count;
}

SplitSizes split_cuts(const Call& call) {
  const Operand& input = call.in(In::data);
  const int axis = input.shape().axis(call.in(In::axes).integer());
  const Dim count = count_of_parts(call, opt::num_splits);
  const Dim length = input.shape()[axis];
  require(length % count == 0, "axis ", axis, " of ", input.shape(), " does not divide into ", count, " equal parts");
  return {input, axis, Shape(count, length / count)};
}

// One length may be -1, and takes what the others leave.
SplitSizes split_v_cuts(const Call& call) {
  const Operand& input = call.in();
  const int axis = input.shape().axis(call.in(In::axes).integer());
  const Shape given(
      per_axis(call.in(In::sizes), static_cast<int>(count_of_parts(call, opt::num_splits)), "the list of sizes"));
  Shape lengths = given;
  Dim rest = input.shape()[axis];
  for (const Dim length : given) rest = checked_add(rest, -std::max<Dim>(length, 0));
  if (const auto open = std::ranges::find(lengths, -1); open != lengths.end()) *open = std::exchange(rest, 0);
  require(rest == 0 && std::ranges::min(lengths) >= 0, "sizes ", given, " do not add up to axis ", axis, " of ",
          input.shape());
  return {input, axis, lengths};
}

SplitSizes unpack_cuts(const Call& call) {
  const Operand& input = call.in();
  const int axis = input.shape().axis(call.options()[opt::axis]);
  const Dim count = count_of_parts(call, opt::num);
  require(input.shape()[axis] == count, "axis ", axis, " of ", input.shape(), " does not have length ", count);
  return {input, axis, Shape(count, 1)};
}

SplitSizes cuts_of(const Call& call) {
  if (call.node.op == Op::UNPACK) return unpack_cuts(call);
  return call.node.op == Op::SPLIT ? split_cuts(call) : split_v_cuts(call);
}

Shapes infer_parts(const Call& call) {
  const auto [input, axis, lengths] = cuts_of(call);
  Shapes shapes;
  for (int i = 0; i < lengths.rank(); ++i) {
    require_dtype(call.out(i), input.dtype(), "an output");
    shapes.push_back(call.node.op == Op::UNPACK ? input.shape().without(axis) : input.shape().with(axis, lengths[i]));
  }
  return shapes;
}

AxisMap part_axes(const Call& call) {
  const int axis = cuts_of(call).axis;
  if (call.node.op == Op::UNPACK) return same_axes(call).without(axis);
  AxisMap map = same_axes(call).with(axis, Link::resized);
  if (call.node.op == Op::SPLIT) return map;
  const std::vector<int64_t> sizes = call.in(In::sizes).integers();
  map[axis].front().only_output = std::ranges::find(sizes, -1) - sizes.begin();
  return map;
}

Step prepare_parts(const Call& call, Planner& planner) {
  const auto [input, axis, lengths] = cuts_of(call);
  CopyPlan copies(input.dtype(), planner);
  View place = view_of(input.shape());
  for (int i = 0; i < lengths.rank(); ++i) {
    const Shape part = input.shape().with(axis, lengths[i]);
    if (call.out(i).is_used) copies.copy(part, input, place, call.out(i), view_of(part));
    place.offset += lengths[i] * place.strides[axis];
  }
  return copies;
}

}  // namespace

Definition split() {
  return {.op = Op::SPLIT,
          .traits = data_movement,
          .options_table = "SplitOptions",
          .inputs = 2,
          .outputs = {1, many},
          .types = movable_types(),
          .shape_operands = {In::axes},
          .infer = infer_parts,
          .axes = {part_axes, in_any_order},
          .quantization = {.gain = Gain::side_by_side},
          .prepare = prepare_parts,
          .type_versions = {{INT8, 2}, {INT32, 3}, {INT16, 4}}};
}

Definition split_v() {
  return {.op = Op::SPLIT_V,
          .traits = data_movement,
          .options_table = "SplitVOptions",
          .inputs = 3,
          .outputs = {1, many},
          .types = movable_types(),
          .shape_operands = {In::sizes, In::axes},
          .infer = infer_parts,
          .axes = {part_axes, in_any_order},
          .quantization = {.gain = Gain::side_by_side},
          .prepare = prepare_parts,
          .type_versions = {{INT8, 2}}};
}

Definition unpack() {
  return {.op = Op::UNPACK,
          .traits = data_movement,
          .options_table = "UnpackOptions",
          .outputs = {1, many},
          .types = movable_types(),
          .infer = infer_parts,
          .axes = {part_axes},
          .prepare = prepare_parts,
          .type_versions = {{INT8, 2}, {UINT8, 2}, {BOOL, 3}, {INT16, 4}, {FLOAT16, 5}, {BFLOAT16, 5}}};
}

}  // namespace opfit::ops
