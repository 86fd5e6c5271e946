#include "ops/layout/copy_plan.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

Shapes infer_tile(const Call& call) {
  require_dtype(call.out(), call.in().dtype(), "the output");
  const Shape& in = call.in().shape();
  Shape shape = sizes_in(call.in(In::multiples), "the list of multiples");
  require(shape.rank() == in.rank(), "multiples ", shape, " do not match the rank of input ", in);
  for (int axis = 0; axis < in.rank(); ++axis) shape[axis] = checked_mul(shape[axis], in[axis]);
  return {shape};
}

AxisMap tile_axes(const Call& call) {
  AxisMap map = same_axes(call);
  const std::vector<int64_t> multiples = call.in(In::multiples).integers();
  for (int axis = 0; axis < call.in().rank(); ++axis)
    if (multiples[axis] != 1) map = map.with(axis, Link::resized);
  return map;
}

// Serves BROADCAST_TO too, which tiles axes of length 1.
Step prepare_tile(const Call& call, Planner& planner) {
  const Shape& out = call.out().shape();
  const Shape in = call.in().shape().widened(out.rank());
  const Shape strides = in.strides();
  Shape box;
  View view;
  for (int axis = 0; axis < out.rank(); ++axis) {
    box.insert(box.end(), {out[axis] / in[axis], in[axis]});
    view.strides.insert(view.strides.end(), {0, strides[axis]});
  }
  return read_through(view, box, call.in(), call.out(), planner);
}

Shapes infer_broadcast_to(const Call& call) {
  require_dtype(call.out(), call.in().dtype(), "the output");
  const Shape shape = sizes_in(call.in(In::shape), "the shape");
  require(broadcast(call.in().shape(), shape) == shape, call.in().shape(), " does not broadcast to ", shape);
  return {shape};
}

AxisMap broadcast_to_axes(const Call& call) {
  return where_sizes_agree(call, AxisMap(call.out().rank() - call.in().rank()) + same_axes(call));
}

}  // namespace

Definition tile() {
  return {.op = Op::TILE,
          .traits = data_movement,
          .options_table = "TileOptions",
          .inputs = 2,
          .types = movable_types(),
          .shape_operands = {In::multiples},
          .infer = infer_tile,
          .axes = {tile_axes, in_any_order, {In::multiples}},
          .prepare = prepare_tile,
          .type_versions = {{STRING, 2}, {INT8, 3}}};
}

Definition broadcast_to() {
  return {.op = Op::BROADCAST_TO,
          .traits = data_movement,
          .options_table = "BroadcastToOptions",
          .inputs = 2,
          .types = movable_types(),
          .shape_operands = {In::shape},
          .infer = infer_broadcast_to,
          .axes = {broadcast_to_axes},
          .prepare = prepare_tile,
          .type_versions = {{INT8, 3}, {INT16, 3}},
          .feature_version = [](const Node& /*node*/) { return 2; }};  // LiteRT has no version 1
}

}  // namespace opfit::ops
