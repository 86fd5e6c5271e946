#include "ops/layout/paddings.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

Paddings paddings_of_pad(const Call& call) {
  return Paddings::read(call.in(In::paddings), call.in().rank(), 0, call.in().rank());
}

Shapes infer_pad(const Call& call) {
  require_dtype(call.out(), call.in().dtype(), "the output");
  if (const Operand* value = call.optional_in(In::value))
    require_element(*value, call.in().dtype(), "the padding value");
  return {paddings_of_pad(call).around(call.in().shape())};
}

AxisMap pad_axes(const Call& call) {
  const auto [before, after] = paddings_of_pad(call);
  AxisMap map = same_axes(call);
  for (int axis = 0; axis < before.rank(); ++axis) {
    const Dim input = call.in().shape()[axis];
    if (before[axis] + after[axis] == 0) continue;
    if (call.node.op == Op::MIRROR_PAD)
      map = map.with(axis, Link::resized);
    else
      map = map.with(axis, {.input = input,
                            .output = before[axis] + input + after[axis],
                            .pad_before = before[axis],
                            .pad_after = after[axis]});
  }
  return map;
}

Step prepare_pad(const Call& call, Planner& planner) {
  const Operand& out = call.out();
  const Operand* value = call.optional_in(In::value);
  if (value != nullptr) require_same_quantization(*value, out);
  CopyPlan copies(out.dtype(), planner);
  add_padding(copies, call.in(), paddings_of_pad(call), value, out.quant(), out);
  return copies;
}

Definition constant_pad(Op op, std::string_view options_table) {
  return {.op = op,
          .traits = data_movement | pads_with_zeros,
          .second_data_operand = In::value,
          .options_table = options_table,
          .inputs = {2, 3},
          .types = movable_types(),
          .shape_operands = {In::paddings},
          .infer = infer_pad,
          .axes = {pad_axes, in_any_order, {In::paddings}},
          .prepare = prepare_pad,
          .type_versions = {{INT8, 2}, {INT16, 3}, {BOOL, 5}},
          .feature_version = [](const Node& node) { return node.input()->rank() > 4 ? 4 : 1; }};
}

// How many elements at the edge are left out of the mirror image.
Dim unmirrored_edge(const Call& call) {
  const auto mode = call.options()[opt::mode];
  require(mode == fb::MirrorPadMode::REFLECT || mode == fb::MirrorPadMode::SYMMETRIC, "unknown mode ",
          static_cast<int>(mode));
  return mode == fb::MirrorPadMode::REFLECT ? 1 : 0;
}

Shapes infer_mirror_pad(const Call& call) {
  const Shape& shape = call.in().shape();
  const Paddings paddings = paddings_of_pad(call);
  const Dim edge = unmirrored_edge(call);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const Dim widest = std::max(paddings.before[axis], paddings.after[axis]);
    require(widest == 0 || widest <= shape[axis] - edge, "axis ", axis, " of ", shape, " is too short to mirror ",
            count_of(widest, "element"));
  }
  return infer_pad(call);
}

// The input goes in the middle. Then, from the last axis to the first, what the output holds so far is mirrored.
Step prepare_mirror_pad(const Call& call, Planner& planner) {
  const Operand& out = call.out();
  const Paddings paddings = paddings_of_pad(call);
  const Dim edge = unmirrored_edge(call);
  Shape box = call.in().shape();
  View filled = view_of(out.shape(), paddings.before);
  CopyPlan copies(out.dtype(), planner);
  copies.copy(box, call.in(), view_of(box), out, filled);
  for (int axis = out.rank() - 1; axis >= 0; --axis) {
    const Dim stride = filled.strides[axis];
    const auto mirror = [&](Dim count, Dim from, Dim to) {
      if (count == 0) return;
      View backwards{filled.offset + from * stride, filled.strides};
      backwards.strides[axis] = -stride;
      copies.copy(box.with(axis, count), out, backwards, out, {filled.offset + to * stride, filled.strides});
    };
    const Dim before = paddings.before[axis];
    mirror(before, before - 1 + edge, -before);
    mirror(paddings.after[axis], box[axis] - 1 - edge, box[axis]);
    filled.offset -= before * stride;
    box[axis] = out.shape()[axis];
  }
  return copies;
}

}  // namespace

Definition pad() { return constant_pad(Op::PAD, "PadOptions").with({.gain = Gain::by_axes}); }

Definition pad_v2() { return constant_pad(Op::PADV2, "PadV2Options"); }

Definition mirror_pad() {
  return {.op = Op::MIRROR_PAD,
          .traits = data_movement,
          .options_table = "MirrorPadOptions",
          .inputs = 2,
          .types = movable_types(),
          .shape_operands = {In::paddings},
          .infer = infer_mirror_pad,
          .axes = {pad_axes, in_any_order, {In::paddings}},
          .prepare = prepare_mirror_pad,
          .type_versions = {{INT8, 2}, {INT16, 3}}};
}

}  // namespace opfit::ops
