#include <algorithm>

#include "ops/layout/copy_plan.hpp"
#include "ops/layout/slicing.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

Slicing reversal_of(const Call& call) {
  Slicing slicing{.shape = call.in().shape()};
  for (const Dim length : slicing.shape) slicing.ranges.push_back({0, length, 1});
  for (const int64_t axis : call.in(In::axes).integers()) {
    AxisRange& range = slicing.ranges[slicing.shape.axis(axis)];
    require(range.step == 1, "axis ", axis, " is listed twice");
    range = {range.count - 1, range.count, -1};
  }
  return slicing;
}

Slicing slicing_of(const Call& call) {
  if (call.node.op == Op::REVERSE_V2) return reversal_of(call);
  const auto entries = [&](In operand) {
    require_rank(call.in(operand), 1, "a list of indices");
    return call.in(operand).integers();
  };
  if (call.node.op == Op::SLICE) return resolve_slice(call.in().shape(), entries(In::begin), entries(In::size));
  return resolve_strided_slice(call.in().shape(), entries(In::begin), entries(In::end), entries(In::strides),
                               call.options());
}

Shapes infer_slice(const Call& call) {
  require_dtype(call.out(), call.in().dtype(), "the output");
  return {slicing_of(call).shape};
}

AxisMap slice_axes(const Call& call) {
  const Slicing slicing = slicing_of(call);
  AxisMap map;
  for (const int axis : slicing.sources) {
    map.emplace_back();
    if (axis < 0) continue;
    const AxisRange& range = slicing.ranges[axis];
    const bool is_whole = range.count == call.in().shape()[axis] && range.step == 1;
    const Extent extent = is_whole && !call.in().tensor->is_dynamic(axis) ? Extent::whole : slicing.extents[axis];
    if (extent != Extent::whole && range.step == 1 && !call.in().tensor->is_dynamic(axis)) {
      const Dim length = call.in().shape()[axis];
      map.back() = {{0,
                     axis,
                     Link::window,
                     {.input = length,
                      .output = range.count,
                      .pad_before = -range.begin,
                      .pad_after = range.begin + range.count - length}}};
    } else if (extent != Extent::fixed)
      map.back() = {{0, axis, extent == Extent::whole ? Link::same : Link::resized}};
  }
  return map;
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
  return node.input()->rank() > 4 ? 4 : 1;
}

Shapes infer_dynamic_update_slice(const Call& call) {
  const Shape& shape = call.in().shape();
  const Shape& update = call.in(In::updates).shape();
  const Operand& start = call.in(In::begin);
  require_dtype(call.in(In::updates), call.in().dtype(), "the update");
  require_dtype(call.out(), call.in().dtype(), "the output");
  require(std::ranges::equal(update, shape, std::less_equal()), "an update of ", update, " does not fit into ", shape);
  require((start.dtype() == INT32 || start.dtype() == INT64) && start.shape() == Shape{shape.rank()}, "the start is ",
          start.type, ", expected an int32 or int64 for each axis of ", shape);
  return {shape};
}

AxisMap update_axes(const Call& call) {
  const AxisMap covered = where_sizes_agree(call, same_axes(call, In::updates));
  AxisMap map = mixed_axes(call);
  for (int axis = 0; axis < call.in().rank(); ++axis)
    if (!covered[axis].empty() && !call.in().tensor->is_dynamic(axis)) map[axis] = {{0, axis}, covered[axis].front()};
  return map;
}

// The start indices are clamped so that the update fits.
Step prepare_dynamic_update_slice(const Call& call, Planner& /*planner*/) {
  const Operand& in = call.in();
  const Operand& update = call.in(In::updates);
  const View whole = view_of(in.shape());
  const size_t width = element_size(in.dtype());
  const kernels::StridedCopy write_update(width, update.shape(), view_of(update.shape()), whole);
  return [=, &in, &update, &start = call.in(In::begin), &out = call.out()] {
    if (in.bytes != out.bytes) std::copy_n(in.bytes, in.size() * width, out.bytes);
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
          .shape_operands = {In::begin, In::size},
          .infer = infer_slice,
          .axes = {slice_axes, in_any_order, {In::begin, In::size}},
          .quantization = {.gain = Gain::by_axes},
          .prepare = prepare_slice,
          .type_versions = {{INT8, 2}, {STRING, 3}, {INT16, 4}, {UINT32, 6}, {INT4, 7}, {FLOAT16, 8}},
          .feature_version = [](const Node& node) { return node.input()->rank() > 4 ? 5 : 1; }};
}

Definition strided_slice() {
  return {.op = Op::STRIDED_SLICE,
          .traits = data_movement,
          .options_table = "StridedSliceOptions",
          .inputs = 4,
          .types = movable_types(),
          .shape_operands = {In::begin, In::end, In::strides},
          .infer = infer_slice,
          .axes = {slice_axes, in_any_order, {In::begin, In::end, In::strides}},
          .prepare = prepare_slice,
          .type_versions = {{INT8, 2}, {BOOL, 3}, {STRING, 5}, {UINT32, 7}},
          .feature_version = strided_slice_version};
}

Definition reverse_v2() {
  return {.op = Op::REVERSE_V2,
          .traits = data_movement,
          .options_table = "ReverseV2Options",
          .inputs = 2,
          .types = movable_types(),
          .shape_operands = {In::axes},
          .infer = infer_slice,
          .axes = {mixed_along_axes},
          .prepare = prepare_slice,
          .type_versions = {{BOOL, 2}, {INT8, 3}}};
}

Definition dynamic_update_slice() {
  return {.op = Op::DYNAMIC_UPDATE_SLICE,
          .traits = data_movement,
          .second_data_operand = In::updates,
          .options_table = "DynamicUpdateSliceOptions",
          .inputs = 3,
          .types = movable_types(),
          .infer = infer_dynamic_update_slice,
          .axes = {update_axes},
          .aliasing = Aliasing::update,
          .prepare = prepare_dynamic_update_slice,
          .type_versions = {{FLOAT16, 3}, {INT16, 4}, {INT4, 5}, {BFLOAT16, 6}},
          .feature_version = [](const Node& node) { return node.input(In::begin)->dtype() == INT64 ? 2 : 1; }};
}

}  // namespace opfit::ops
