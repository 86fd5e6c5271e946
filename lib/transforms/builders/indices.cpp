#include "transforms/builders/indices.hpp"

#include "transforms/builders/matrices.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/builders/windows.hpp"

namespace opfit::transforms {

Integers constant_axes(const Node& node) {
  Integers axes = constant_integers(node.input(In::axes), "the axes");
  for (int64_t& axis : axes) axis = node.input(In::data)->shape().axis(axis);
  return axes;
}

int constant_axis(const Node& node) {
  require(node.input(In::axes)->is_plain_constant(), "the axis is not constant");
  const Integers axes = constant_axes(node);
  require(axes.size() == 1, "it has ", axes.size(), " axes, expected 1");
  return static_cast<int>(axes[0]);
}

Tensor* counting(Builder& b, const Shape& shape) {
  return index_table(b, shape, shape.elements(), 1, [](Dim i, Dim) { return i; });
}

Tensor* merged_indices(Builder& b, Tensor* indices, const Shape& shape) {
  const int axes = static_cast<int>(indices->shape().back());
  const Dim count = indices->shape().elements() / axes;
  require(shape.elements(0, axes) <= INT32_MAX, "the shape ", shape, " has too many positions for int32");
  indices = b.cast(indices, DType::INT32);
  if (axes == 1) return b.reshape(indices, {count});
  const Shape steps = Shape(shape.begin(), shape.begin() + axes).strides();
  return b.make(Op::SUM, {b.mul(b.reshape(indices, {count, axes}), b.int32s(steps)), b.int32s({1})});
}

bool is_int32_vector_of(const Tensor* parameter, const Integers& values) {
  return parameter != nullptr && parameter->is_plain_constant() && parameter->dtype() == DType::INT32 &&
         parameter->rank() == 1 && parameter->value().integers() == values;
}

}  // namespace opfit::transforms
