#include <algorithm>

#include "ops/definition.hpp"

namespace opfit::ops {
namespace {

// The second input counts only if it is an int32 vector. In the options, [0] is how old files spell a scalar.
Shape requested_shape(const Call& call) {
  const Operand* given = call.optional_in(1);
  if (given != nullptr && given->rank() == 1 && given->dtype() == DType::INT32) return Shape(given->integers());
  const Shape shape(call.options().integers("new_shape"));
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

}  // namespace

Definition reshape() {
  return {.op = Op::RESHAPE,
          .options_table = "ReshapeOptions",
          .inputs = {1, 2},
          .nature = Nature::view,
          .types = movable_types(),
          .shape_operands = {1},
          .infer = infer_reshape};
}

}  // namespace opfit::ops
