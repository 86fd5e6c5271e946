#include "ops/layout/paddings.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

// Both operators convert between a padded image of [batch, spatial axes..., rest...] and a batch of smaller images.
struct BatchBlocks {
  Shape sizes;  // one for each spatial axis
  Paddings paddings;
};

BatchBlocks batch_blocks(const Call& call) {
  require_dtype(call.out(), call.in().dtype(), "the output");
  const Shape sizes = sizes_in(call.in(In::block_shape), "the block shape");
  require(sizes.rank() < call.in().rank() && sizes.elements() > 0, "block shape ", sizes, " is invalid for input ",
          call.in().shape());
  return {sizes, Paddings::read(call.in(In::paddings), call.in().rank(), 1, sizes.rank())};
}

// The image's shape with each spatial axis split into (block, offset in the block), and the matching view of the
// batched tensor.
std::pair<Shape, View> blocked_view(const Shape& batched, const Shape& block) {
  const Shape strides = batched.strides();
  const Shape block_strides = block.strides();
  const Dim batch = batched[0] / block.elements();
  Shape box{batch};
  View view{0, {strides[0]}};
  for (int i = 0; i < block.rank(); ++i) {
    box.insert(box.end(), {batched[i + 1], block[i]});
    view.strides.insert(view.strides.end(), {strides[i + 1], block_strides[i] * batch * strides[0]});
  }
  box.push_back(strides[block.rank()]);
  view.strides.push_back(1);
  return {box, view};
}

Shapes infer_space_to_batch(const Call& call) {
  const auto [block, paddings] = batch_blocks(call);
  const Shape padded = paddings.around(call.in().shape());
  Shape shape = padded.with(0, checked_mul(padded[0], block.elements()));
  for (int i = 0; i < block.rank(); ++i) {
    require(padded[i + 1] % block[i] == 0, "blocks of ", block, " do not tile the padded input ", padded);
    shape[i + 1] /= block[i];
  }
  return {shape};
}

Step prepare_space_to_batch(const Call& call, Planner& planner) {
  const auto [block, paddings] = batch_blocks(call);
  const Operand& out = call.out();
  const Operand& padded = paddings.empty() ? call.in() : planner.scratch(out.type.byte_size());
  CopyPlan copies(out.dtype(), planner);
  if (!paddings.empty()) add_padding(copies, call.in(), paddings, nullptr, out.quant(), padded);
  const auto [box, view] = blocked_view(out.shape(), block);
  return copies.copy(box, padded, view_of(box), out, view);
}

Shapes infer_batch_to_space(const Call& call) {
  const auto [block, paddings] = batch_blocks(call);
  const Shape& in = call.in().shape();
  require(in[0] % block.elements() == 0, "the batch of ", in, " is not divisible into blocks of ", block);
  Shape shape = in.with(0, in[0] / block.elements());
  for (int axis = 1; axis <= block.rank(); ++axis) {
    const Dim length = checked_mul(in[axis], block[axis - 1]);
    const Dim cropped = checked_add(paddings.before[axis], paddings.after[axis]);
    require(cropped <= length, "it crops ", cropped, " from an axis of length ", length);
    shape[axis] = length - cropped;
  }
  return {shape};
}

Step prepare_batch_to_space(const Call& call, Planner& planner) {
  const auto [block, paddings] = batch_blocks(call);
  const Operand& in = call.in();
  const Operand& out = call.out();
  const auto [box, view] = blocked_view(in.shape(), block);
  if (paddings.empty()) return read_through(view, box, in, out, planner);
  const Operand& uncropped = planner.scratch(in.type.byte_size());
  return CopyPlan(out.dtype(), planner)
      .copy(box, in, view, uncropped, view_of(box))
      .copy(out.shape(), uncropped, view_of(paddings.around(out.shape()), paddings.before), out, view_of(out.shape()));
}

AxisMap batch_move_axes(const Call& call) {
  const int moved = 1 + batch_blocks(call).sizes.rank();
  return resized_axes(call).first(moved) + same_axes(call).from(moved);
}

Definition batch_move(Definition definition) {
  definition.inputs = 3;
  definition.axes = {batch_move_axes};
  definition.types = movable_types();
  definition.shape_operands = {In::block_shape, In::paddings};
  definition.type_versions = {{INT8, 2}, {INT16, 4}};
  definition.feature_version = [](const Node& node) { return node.input()->rank() != 4 ? 3 : 1; };
  return definition;
}

}  // namespace

Definition space_to_batch_nd() {
  return batch_move({.op = Op::SPACE_TO_BATCH_ND,
                     .traits = data_movement | pads_with_zeros,
                     .options_table = "SpaceToBatchNDOptions",
                     .infer = infer_space_to_batch,
                     .prepare = prepare_space_to_batch});
}

Definition batch_to_space_nd() {
  return batch_move({.op = Op::BATCH_TO_SPACE_ND,
                     .traits = data_movement,
                     .options_table = "BatchToSpaceNDOptions",
                     .infer = infer_batch_to_space,
                     .prepare = prepare_batch_to_space});
}

}  // namespace opfit::ops
