#include <algorithm>

#include "ops/definition.hpp"

namespace opfit::ops {
namespace {

// The second input counts only if it is an int32 vector. In the options, [0] is how old files spell a scalar.
Shape requested_shape(const Call& call) {
  const Operand* given = call.optional_in(1);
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

// With no axes listed, every axis of length 1 is removed.
Shapes infer_squeeze(const Call& call) {
  require_dtype(call.out(), call.in().dtype(), "the output");
  const Shape& from = call.in().shape();
  const std::vector<int64_t> listed = call.options()[opt::squeeze_dims];
  Shape to = from;
  for (const int64_t given : listed) {
    const int axis = from.axis(given);
    require(from[axis] == 1, "axis ", given, " of ", from, " does not have length 1");
    to[axis] = -1;
  }
  std::erase(to, listed.empty() ? 1 : -1);
  return {to};
}

Shapes infer_expand_dims(const Call& call) {
  require_dtype(call.out(), call.in().dtype(), "the output");
  const Shape& from = call.in().shape();
  return {from.with_inserted(from.with_inserted(0, 1).axis(call.in(1).integer()), 1)};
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
          .kind = OperatorKind::view,
          .types = movable_types(),
          .shape_operands = {1},
          .infer = infer_reshape};
}

Definition squeeze() {
  return {.op = Op::SQUEEZE,
          .traits = data_movement,
          .options_table = "SqueezeOptions",
          .kind = OperatorKind::view,
          .types = movable_types(),
          .infer = infer_squeeze,
          .type_versions = {{DType::STRING, 2}}};
}

Definition expand_dims() {
  return {.op = Op::EXPAND_DIMS,
          .traits = data_movement,
          .axes_operand = 1,
          .options_table = "ExpandDimsOptions",
          .inputs = 2,
          .kind = OperatorKind::view,
          .types = movable_types(),
          .shape_operands = {1},
          .infer = infer_expand_dims};
}

Definition bitcast() {
  return {.op = Op::BITCAST,
          .options_table = "BitcastOptions",
          .types = movable_types(),
          .infer = infer_bitcast,
          .prepare = prepare_bitcast};
}

}  // namespace opfit::ops
