#include "format/onnx/sizes.hpp"

namespace opfit::onnx {
namespace {

KnownSizes elements_of(const Tensor* x) {
  if (!has_known_shape(*x) || x->shape().elements() > 64) return {};
  if (!x->is_plain_constant()) return KnownSizes(x->shape().elements());
  const Integers values = x->value().integers();
  return {values.begin(), values.end()};
}

Value product_without_zeros(Writer& w, const Value& sizes) {
  return w.reduce("ReduceProd", w.op("Add", {sizes, ones_where(w, sizes, 0)}), {0}, true);
}

}  // namespace

KnownSizes known_sizes(const Tensor* operand) {
  const Node* producer = operand->producer();
  KnownSizes whole = elements_of(operand);
  if (producer == nullptr || (producer->op != Op::PACK && producer->op != Op::CONCATENATION)) return whole;
  KnownSizes joined;
  for (const Tensor* part : producer->inputs()) std::ranges::copy(elements_of(part), std::back_inserter(joined));
  return joined.size() == whole.size() ? joined : whole;
}

Value size_along(Writer& w, const Value& x, int64_t axis) { return w.slice(w.op("Shape", {x}), 0, axis, axis + 1); }

Value ones_where(Writer& w, const Value& values, int64_t wanted) {
  return w.cast(w.op("Equal", {values, w.integers({wanted})}), DType::INT64);
}

Value reshaped_exactly(Writer& w, const Value& x, const Integers& shape) {
  if (std::ranges::count(shape, 0) == 0) return w.reshape(x, shape);
  return reshaped_exactly(w, x, w.integers(shape), static_cast<int>(shape.size()));
}

// Opset 13 has no allowzero, so there the input is first made empty along the same axes.
Value reshaped_exactly(Writer& w, const Value& x, const Value& shape, int rank) {
  if (w.opset() >= 14) return w.op("Reshape", {x, shape}, {{"allowzero", 1}});
  require(rank > 0, "a result of unknown rank needs opset 14");
  const Value flat = w.reshape(x, Shape(rank, 1).with(rank - 1, -1));
  return w.op("Reshape", {w.op("Expand", {flat, w.op("Sub", {w.integers({1}), ones_where(w, shape, 0)})}), shape});
}

Value with_deduced_size(Writer& w, const Value& x, const Value& shape) {
  const Value one = w.integers({1});
  const Value has_zero = ones_where(w, w.reduce("ReduceProd", shape, {0}, true), 0);
  const Value negated = w.op("Div", {product_without_zeros(w, w.op("Shape", {x})), product_without_zeros(w, shape)});
  const Value is_replaced = w.op("Mul", {ones_where(w, shape, -1), has_zero});
  return w.op("Add", {shape, w.op("Mul", {is_replaced, w.op("Sub", {one, negated})})});
}

}  // namespace opfit::onnx
