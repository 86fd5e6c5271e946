#include <algorithm>

#include "ops/definition.hpp"

namespace opfit::ops {
namespace {

// The second input counts only if it is an int32 vector. In the options, [0] is how old files spell a scalar.
Shape requested_shape(const Call& call) {
  const Operand* given = call.optional_in(In::shape);
  if (given != nullptr && given->rank() == 1 && given->dtype() == DType::INT32) return Shape(given->integers());
  const Shape shape(call.options()[opt::new_shape]);
  return shape == Shape{0} && call.in().size() == 1 ? Shape{} : shape;
}

// Zeros on both sides are left out of the products, so that -1 can be worked out for an empty tensor too.
Dim product_without_zeros(const Shape& shape) {
  Dim product = 1;
  for (const Dim size : shape) product = checked_mul(product, std::max<Dim>(size, 1));
  return product;
}

Shapes infer_reshape(const Call& call) {
  require_dtype(call.out(), call.in().dtype(), "the output");
  const Shape& from = call.in().shape();
  const Shape requested = requested_shape(call);
  Shape to = requested;
  if (const auto open = std::ranges::find(to, dynamic_dim); open != to.end()) {
    const bool must_empty = from.elements() == 0 && std::ranges::count(to, 0) == 0;
    *open = must_empty ? 0 : product_without_zeros(from) / product_without_zeros(to);
  }
  require(std::ranges::all_of(to, [](Dim size) { return size >= 0; }) && to.elements() == from.elements(), "shape ",
          from, " cannot become ", requested);
  return {to};
}

// An axis is the input's if as many elements lie before and after it. Only a size of -1 can follow a dynamic axis.
AxisMap reshape_axes(const Call& call) {
  const Shape &from = call.in().shape(), &to = call.out().shape(), requested = requested_shape(call);
  const Shape open = open_shape(call.in().tensor);
  const auto dynamic = std::ranges::count(open, dynamic_dim);
  AxisMap map(to.size());
  for (int axis = 0; axis < to.rank(); ++axis) {
    const bool is_deduced = requested[axis] == dynamic_dim;
    for (int source = 0; source < from.rank() && map[axis].empty(); ++source)
      if ((dynamic == 0 ? to[axis] > 1 : dynamic == 1 && is_deduced && open[source] == dynamic_dim) &&
          from.around(source) == to.around(axis))
        map[axis] = {{0, source}};
    if (is_deduced && map[axis].empty()) map[axis] = resized_from_all(call);
  }
  return map;
}

// With no axes listed, every axis of length 1 is removed.
template <class PerAxis>
PerAxis squeezed(const Call& call, const PerAxis& all) {
  const Shape& from = call.in().shape();
  std::vector<int64_t> listed = call.options()[opt::squeeze_dims];
  for (int64_t& axis : listed) {
    require(from[from.axis(axis)] == 1, "axis ", axis, " of ", from, " does not have length 1");
    axis = from.axis(axis);
  }
  PerAxis kept;
  for (int axis = 0; axis < from.rank(); ++axis)
    if (listed.empty() ? from[axis] != 1 : std::ranges::count(listed, axis) == 0) kept.push_back(all[axis]);
  return kept;
}

Shapes infer_squeeze(const Call& call) {
  require_dtype(call.out(), call.in().dtype(), "the output");
  return {squeezed(call, call.in().shape())};
}

// Without a list, even the rank depends on the dynamic sizes.
AxisMap squeeze_axes(const Call& call) {
  const AxisMap map = squeezed(call, same_axes(call));
  const auto dynamic = std::ranges::count(open_shape(call.in().tensor), dynamic_dim);
  const auto is_dynamic = [&](const auto& sources) { return call.in().tensor->is_dynamic(sources[0].axis); };
  return call.options()[opt::squeeze_dims].empty() && std::ranges::count_if(map, is_dynamic) < dynamic ? AxisMap()
                                                                                                       : map;
}

int expanded_axis(const Call& call) { return call.in().shape().with_inserted(0, 1).axis(call.in(In::axes).integer()); }

AxisMap expand_dims_axes(const Call& call) { return same_axes(call).with_inserted(expanded_axis(call)); }

Shapes infer_expand_dims(const Call& call) {
  require_dtype(call.out(), call.in().dtype(), "the output");
  return {call.in().shape().with_inserted(expanded_axis(call), 1)};
}

// The parts of a wider element lie along an extra last axis.
Shapes infer_bitcast(const Call& call) {
  const DType to = call.out().dtype();
  require(to != DType::BOOL || call.in().dtype() == to, "cannot bitcast another type to bool");
  const auto from_size = static_cast<Dim>(element_size(call.in().dtype()));
  const auto to_size = static_cast<Dim>(element_size(to));
  const Shape& shape = call.in().shape();
  if (from_size == to_size) return {shape};
  if (from_size > to_size) return {shape.with_inserted(shape.rank(), from_size / to_size)};
  require(shape.rank() > 0 && shape.back() == to_size / from_size, "the last axis of ", call.in().type,
          " does not have the size of one ", to);
  return {shape.without(shape.rank() - 1)};
}

AxisMap bitcast_axes(const Call& call) { return (same_axes(call) + AxisMap(1)).first(call.out().rank()); }

// Not a view, since the input need not be aligned for the output's type.
Step prepare_bitcast(const Call& call, Planner& /*planner*/) {
  return [&in = call.in(), &out = call.out()] { std::copy_n(in.bytes, in.type.byte_size(), out.bytes); };
}

}  // namespace

Definition reshape() {
  return {.op = Op::RESHAPE,
          .traits = data_movement,
          .options_table = "ReshapeOptions",
          .inputs = {1, 2},
          .types = movable_types(),
          .shape_operands = {In::shape},
          .infer = infer_reshape,
          .axes = {reshape_axes},
          .aliasing = Aliasing::view,
          .quantization = {.gain = Gain::repeated}};
}

Definition squeeze() {
  return {.op = Op::SQUEEZE,
          .traits = data_movement,
          .options_table = "SqueezeOptions",
          .types = movable_types(),
          .infer = infer_squeeze,
          .axes = {squeeze_axes},
          .aliasing = Aliasing::view,
          .quantization = {.gain = Gain::repeated},
          .type_versions = {{DType::STRING, 2}}};
}

Definition expand_dims() {
  return {.op = Op::EXPAND_DIMS,
          .traits = data_movement,
          .options_table = "ExpandDimsOptions",
          .inputs = 2,
          .types = movable_types(),
          .shape_operands = {In::axes},
          .infer = infer_expand_dims,
          .axes = {expand_dims_axes},
          .aliasing = Aliasing::view,
          .quantization = {.gain = Gain::repeated}};
}

Definition bitcast() {
  return {.op = Op::BITCAST,
          .options_table = "BitcastOptions",
          .types = movable_types(),
          .infer = infer_bitcast,
          .axes = {bitcast_axes},
          .prepare = prepare_bitcast};
}

}  // namespace opfit::ops
