#include "ops/layout/copy_plan.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

std::vector<int64_t> transposition_order(const Call& call) {
  const Shape& shape = call.in().shape();
  std::vector<int64_t> order = per_axis(call.in(In::permutation), shape.rank(), "the permutation");
  std::vector<bool> seen(order.size());
  for (int64_t& axis : order) {
    axis = shape.axis(axis);
    require(!seen[axis], "the permutation lists axis ", axis, " twice");
    seen[axis] = true;
  }
  return order;
}

Shapes infer_transpose(const Call& call) {
  require_dtype(call.out(), call.in().dtype(), "the output");
  Shape shape;
  for (const int64_t axis : transposition_order(call)) shape.push_back(call.in().shape()[axis]);
  return {shape};
}

AxisMap transpose_axes(const Call& call) {
  AxisMap map;
  for (const int64_t axis : transposition_order(call)) map.push_back({{0, static_cast<int>(axis)}});
  return map;
}

Step prepare_transpose(const Call& call, Planner& planner) {
  const View view = permuted_view(call.in().shape(), transposition_order(call));
  return read_through(view, call.out().shape(), call.in(), call.out(), planner);
}

int transpose_version(const Node& node) {
  const int rank = node.input()->rank();
  if (rank > 6) return 8;
  if (rank == 6) return 6;
  return rank == 5 ? 4 : 1;
}

Dim depth_block(const Call& call) {
  require_rank(call.in(), 4, "the input");
  require_dtype(call.out(), call.in().dtype(), "the output");
  const Dim block = call.options()[opt::block_size];
  require(block >= 1, "block_size is ", block, ", expected at least 1");
  return block;
}

Shapes infer_space_to_depth(const Call& call) {
  const Dim block = depth_block(call);
  const Shape& in = call.in().shape();
  require(in[1] % block == 0 && in[2] % block == 0, "block_size ", block, " does not tile ", in);
  return {{in[0], in[1] / block, in[2] / block, checked_mul(in[3], checked_mul(block, block))}};
}

Shapes infer_depth_to_space(const Call& call) {
  const Dim block = depth_block(call);
  const Dim area = checked_mul(block, block);
  const Shape& in = call.in().shape();
  require(in[3] % area == 0, "the channels of ", in, " are not divisible into blocks of ", block, "x", block);
  return {{in[0], checked_mul(in[1], block), checked_mul(in[2], block), in[3] / area}};
}

// Both directions swap two axes: the row within a block and the block's column.
Step prepare_depth_move(const Call& call, Planner& planner) {
  const Dim block = depth_block(call);
  const bool to_depth = call.node.op == Op::SPACE_TO_DEPTH;
  const Shape& deep = to_depth ? call.out().shape() : call.in().shape();
  Shape from{deep[0] * deep[1], block, deep[2], deep[3] / block};
  Shape to{from[0], from[2], from[1], from[3]};
  if (!to_depth) std::swap(from, to);
  return read_through(permuted_view(from, {0, 2, 1, 3}), to, call.in(), call.out(), planner);
}

}  // namespace

Definition transpose() {
  return {.op = Op::TRANSPOSE,
          .traits = data_movement,
          .options_table = "TransposeOptions",
          .inputs = 2,
          .types = movable_types(),
          .shape_operands = {In::permutation},
          .infer = infer_transpose,
          .axes = {transpose_axes},
          .quantization = {.gain = Gain::by_axes},
          .prepare = prepare_transpose,
          .type_versions = {{INT8, 2}, {BOOL, 3}, {INT16, 5}, {INT4, 7}, {BFLOAT16, 8}, {FLOAT16, 9}},
          .feature_version = transpose_version};
}

Definition space_to_depth() {
  return {.op = Op::SPACE_TO_DEPTH,
          .traits = data_movement,
          .options_table = "SpaceToDepthOptions",
          .types = movable_types(),
          .infer = infer_space_to_depth,
          .axes = {resized_images},
          .quantization = {.gain = Gain::repeated, .has_int16 = false},
          .prepare = prepare_depth_move,
          .type_versions = {{INT8, 2}}};
}

Definition depth_to_space() {
  return {.op = Op::DEPTH_TO_SPACE,
          .traits = data_movement,
          .options_table = "DepthToSpaceOptions",
          .types = movable_types(),
          .infer = infer_depth_to_space,
          .axes = {resized_images},
          .quantization = {.gain = Gain::repeated, .has_int16 = false},
          .prepare = prepare_depth_move,
          .type_versions = {{INT8, 2}}};
}

}  // namespace opfit::ops
