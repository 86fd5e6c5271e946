#include <algorithm>

#include "ops/layout/copy_plan.hpp"
#include "ops/layout/slicing.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

Slicing reversal_of(const Call& call) {
  Slicing slicing{.shape = call.in().shape()};
  for (const Dim length : slicing.shape) slicing.ranges.push_back({0, length, 1});
  for (const int64_t axis : call.in(1).integers()) {
    AxisRange& range = slicing.ranges[slicing.shape.axis(axis)];
    require(range.step == 1, "axis ", axis, " is listed twice");
    range = {range.count - 1, range.count, -1};
  }
  return slicing;
}

Slicing slicing_of(const Call& call) {
  if (call.node.op == Op::REVERSE_V2) return reversal_of(call);
  const auto entries = [&](size_t operand) {
    require_rank(call.in(operand), 1, "a list of indices");
    return call.in(operand).integers();
  };
  if (call.node.op == Op::SLICE) return resolve_slice(call.in().shape(), entries(1), entries(2));
  return resolve_strided_slice(call.in().shape(), entries(1), entries(2), entries(3), call.options());
}

Shapes infer_slice(const Call& call) {
  require_dtype(call.out(), call.in().dtype(), "the output");
  return {slicing_of(call).shape};
}

Step prepare_slice(const Call& call, Planner& planner) {
  View view = view_of(call.in().shape());
  Shape box;
  for (const AxisRange& range : slicing_of(call).ranges) {
    int64_t& stride = view.strides[box.size()];
    view.offset += range.begin * stride;
    stride *= range.step;
    box.push_back(range.count);
  }
  return read_through(view, box, call.in(), call.out(), planner);
}

int strided_slice_version(const Node& node) {
  if (node.options[opt::offset]) return 8;
  if (node.options[opt::ellipsis_mask] != 0 || node.options[opt::new_axis_mask] != 0) return 6;
  return node.input(0)->rank() > 4 ? 4 : 1;
}

Shapes infer_dynamic_update_slice(const Call& call) {
  const Shape& shape = call.in(0).shape();
  const Shape& update = call.in(1).shape();
  const Operand& start = call.in(2);
  require_dtype(call.in(1), call.in(0).dtype(), "the update");
  require_dtype(call.out(), call.in(0).dtype(), "the output");
  require(std::ranges::equal(update, shape, std::less_equal()), "an update of ", update, " does not fit into ", shape);
  require((start.dtype() == INT32 || start.dtype() == INT64) && start.shape() == Shape{shape.rank()}, "the start is ",
          start.type, ", expected an int32 or int64 for each axis of ", shape);
  return {shape};
}

// The start indices are clamped so that the update fits.
Step prepare_dynamic_update_slice(const Call& call, Planner& /*planner*/) {
  const Operand& in = call.in(0);
  const Operand& update = call.in(1);
  const View whole = view_of(in.shape());
  const size_t width = element_size(in.dtype());
  const kernels::StridedCopy write_update(width, update.shape(), view_of(update.shape()), whole);
  return [=, &in, &update, &start = call.in(2), &out = call.out()] {
    std::copy_n(in.bytes, in.size() * width, out.bytes);
    if (update.size() == 0) return;
    Dim offset = 0;
    for (int axis = 0; axis < in.rank(); ++axis) {
      const Dim latest = in.shape()[axis] - update.shape()[axis];
      offset += std::clamp<Dim>(load_integer(start.dtype(), start.bytes, axis), 0, latest) * whole.strides[axis];
    }
    write_update(update.bytes, out.bytes + offset * width);
  };
}

}  // namespace

Definition slice() {
  return {.op = Op::SLICE,
          .traits = data_movement,
          .options_table = "SliceOptions",
          .inputs = 3,
          .types = movable_types(),
          .shape_operands = {1, 2},
          .infer = infer_slice,
          .prepare = prepare_slice,
          .type_versions = {{INT8, 2}, {STRING, 3}, {INT16, 4}, {UINT32, 6}, {INT4, 7}, {FLOAT16, 8}},
          .feature_version = [](const Node& node) { return node.input(0)->rank() > 4 ? 5 : 1; }};
}

Definition strided_slice() {
  return {.op = Op::STRIDED_SLICE,
          .traits = data_movement,
          .options_table = "StridedSliceOptions",
          .inputs = 4,
          .types = movable_types(),
          .shape_operands = {1, 2, 3},
          .infer = infer_slice,
          .prepare = prepare_slice,
          .type_versions = {{INT8, 2}, {BOOL, 3}, {STRING, 5}, {UINT32, 7}},
          .feature_version = strided_slice_version};
}

Definition reverse_v2() {
  return {.op = Op::REVERSE_V2,
          .traits = data_movement,
          .axes_operand = 1,
          .options_table = "ReverseV2Options",
          .inputs = 2,
          .types = movable_types(),
          .shape_operands = {1},
          .infer = infer_slice,
          .prepare = prepare_slice,
          .type_versions = {{BOOL, 2}, {INT8, 3}}};
}

Definition dynamic_update_slice() {
  return {.op = Op::DYNAMIC_UPDATE_SLICE,
          .traits = data_movement,
          .second_data_operand = 1,
          .options_table = "DynamicUpdateSliceOptions",
          .inputs = 3,
          .types = movable_types(),
          .infer = infer_dynamic_update_slice,
          .prepare = prepare_dynamic_update_slice,
          .type_versions = {{FLOAT16, 3}, {INT16, 4}, {INT4, 5}, {BFLOAT16, 6}},
          .feature_version = [](const Node& node) { return node.input(2)->dtype() == INT64 ? 2 : 1; }};
}

}  // namespace opfit::ops
