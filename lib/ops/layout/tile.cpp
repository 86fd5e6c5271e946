#include "ops/layout/copy_plan.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

Shapes infer_tile(const Call& call) {
  require_dtype(call.out(), call.in().dtype(), "the output");
  const Shape& in = call.in().shape();
  Shape shape = sizes_in(call.in(1), "the list of multiples");
  require(shape.rank() == in.rank(), "multiples ", shape, " do not match the rank of input ", in);
  for (int axis = 0; axis < in.rank(); ++axis) shape[axis] = checked_mul(shape[axis], in[axis]);
  return {shape};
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
  const Shape shape = sizes_in(call.in(1), "the shape");
  require(broadcast(call.in().shape(), shape) == shape, call.in().shape(), " does not broadcast to ", shape);
  return {shape};
}

}  // namespace

Definition tile() {
  return {.op = Op::TILE,
          .traits = data_movement,
          .options_table = "TileOptions",
          .inputs = 2,
          .types = movable_types(),
          .shape_operands = {1},
          .infer = infer_tile,
          .prepare = prepare_tile,
          .type_versions = {{STRING, 2}, {INT8, 3}}};
}

Definition broadcast_to() {
  return {.op = Op::BROADCAST_TO,
          .traits = data_movement,
          .options_table = "BroadcastToOptions",
          .inputs = 2,
          .types = movable_types(),
          .shape_operands = {1},
          .infer = infer_broadcast_to,
          .prepare = prepare_tile,
          .type_versions = {{INT8, 3}, {INT16, 3}},
          .feature_version = [](const Node& /*node*/) { return 2; }};  // LiteRT has no version 1
}

}  // namespace opfit::ops
