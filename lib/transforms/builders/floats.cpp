#include "transforms/builders/floats.hpp"

#include <algorithm>

#include "rewrite/builder.hpp"
#include "transforms/builders/matrices.hpp"
#include "transforms/builders/slicing.hpp"

namespace opfit::transforms {

void require_static_operands(const Node& node) {
  for (const Tensors* side : {&node.inputs(), &node.outputs()})
    for (const Tensor* tensor : *side) {
      if (tensor == nullptr) continue;
      require(has_known_shape(*tensor), "the shape of ", in_quotes(tensor->name), " is not static");
      require(tensor->shape().elements() > 0, in_quotes(tensor->name), " is empty");
    }
}

void require_static_floats(const Node& node) {
  for (const Tensor* tensor : {node.input(), node.output()})
    require(tensor->dtype() == DType::FLOAT32, "it works on float32, not ", tensor->dtype());
  require_static_operands(node);
}

Tensor* times(Builder& b, Tensor* x, float factor) { return factor == 1 ? x : b.mul(x, b.scalar(factor)); }

Tensor* plus(Builder& b, Tensor* x, double offset) {
  return offset == 0 ? x : b.add(x, b.scalar(static_cast<float>(offset)));
}

Tensor* repeated_to(Builder& b, Tensor* x, const Shape& shape) {
  x = b.reshape(x, x->shape().widened(shape.rank()));
  for (int axis = shape.rank() - 1; axis >= 0; --axis)
    x = b.slice(tiled(b, x, axis, ceil_div(shape[axis], x->shape()[axis])), axis, 0, shape[axis]);
  return x;
}

Tensor* zeros_from(Builder& b, Tensor* x, const Shape& shape) {
  x = b.reshape(x, x->shape().widened(shape.rank()));
  for (int axis = 0; axis < shape.rank(); ++axis) x = b.slice(x, axis, 0, std::min(x->shape()[axis], shape[axis]));
  return repeated_to(b, times(b, x, 0), shape);
}

Tensor* as_float(Builder& b, Tensor* x) {
  return x->dtype() == DType::FLOAT32 ? x : b.make(Op::DEQUANTIZE, {x}, {}, DType::FLOAT32);
}

Tensor* tiled_to(Builder& b, Tensor* x, const Shape& shape) {
  x = b.reshape(x, x->shape().widened(shape.rank()));
  if (x->shape() == shape) return x;
  Integers multiples;
  for (int axis = 0; axis < shape.rank(); ++axis) multiples.push_back(shape[axis] / x->shape()[axis]);
  return b.make(Op::TILE, {x, b.int32s(multiples)});
}

}  // namespace opfit::transforms
