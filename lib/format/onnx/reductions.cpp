// The mappings of reductions. ONNX Runtime adds and multiplies integers as doubles, and saturates the result, so those
// are written in steps that stay exact and wrap around as LiteRT's do.
#include <cfloat>

#include "format/onnx/mapping.hpp"
#include "ops/activation.hpp"

namespace opfit::onnx {
namespace {

// One reduction, whose axes are not empty.
struct Reduced {
  const Site& s;
  Integers axes;

  bool keeps_axes() const { return s.options()[opt::keep_dims]; }
  bool has_dynamic_axis() const {
    return std::ranges::any_of(axes, [&](int64_t axis) { return s.input()->is_dynamic(static_cast<int>(axis)); });
  }
  Value by(const std::string& type, const Value& x) const { return s.w.reduce(type, x, axes, keeps_axes()); }
};

// The high and low halves of an int64 are added separately.
Value integer_sum(const Reduced& r) {
  Writer& w = r.s.w;
  const Value x = r.s.in();
  if (r.s.dtype() == DType::INT32) return w.cast(r.by("ReduceSum", w.cast(x, DType::INT64)), DType::INT32);
  const Value unit = w.scalar(0x1p32, DType::INT64), high = w.op("Div", {x, unit});
  const Value low = w.op("Sub", {x, w.op("Mul", {high, unit})});
  return w.op("Add", {w.op("Mul", {r.by("ReduceSum", high), unit}), r.by("ReduceSum", low)});
}

Value reduced_sum(const Reduced& r) {
  return r.s.dtype() == DType::FLOAT32 ? r.by("ReduceSum", r.s.in()) : integer_sum(r);
}

Value reduced_mean(const Reduced& r) {
  Writer& w = r.s.w;
  if (r.s.dtype() != DType::INT64) return r.by("ReduceMean", r.s.in());
  const Value sizes = w.op("Gather", {w.op("Shape", {r.s.in()}), w.integers(r.axes)});
  const Value count =
      w.extreme("Max", w.reduce("ReduceProd", sizes, {0}, false), w.scalar(1, DType::INT64), DType::INT64);
  return w.op("Div", {integer_sum(r), count});
}

Value reduced_product(const Reduced& r) {
  Writer& w = r.s.w;
  Value x = r.s.in();
  if (r.s.dtype() == DType::FLOAT32 || r.has_dynamic_axis()) return r.by("ReduceProd", x);
  for (const int64_t axis : r.axes)
    for (Dim size = r.s.input()->shape()[axis]; size > 1; size -= size / 2) {
      const Dim half = size / 2;
      const Value pairs = w.op("Mul", {w.slice(x, axis, 0, half), w.slice(x, axis, half, 2 * half)});
      x = size % 2 == 0 ? pairs : w.concatenate({pairs, w.slice(x, axis, size - 1, size)}, axis);
    }
  return r.keeps_axes() ? x : w.squeeze(x, r.axes);
}

// Of no values, ONNX gives an infinity and LiteRT the end of the finite range.
Value reduced_extreme(const Reduced& r) {
  Writer& w = r.s.w;
  const bool is_maximum = r.s.node.op == Op::REDUCE_MAX || r.s.node.op == Op::REDUCE_ANY;
  const bool is_logical = r.s.dtype() == DType::BOOL;
  // ONNX Runtime would fuse a DequantizeLinear into a reduction of bytes, which opset 11 lacks.
  const Value x = w.opset() < 12 ? w.read_unfused(r.s.input()) : r.s.in();
  Value y = r.by(is_maximum ? "ReduceMax" : "ReduceMin", is_logical ? w.cast(x, DType::INT32) : x);
  if (is_logical) return w.op("Greater", {y, w.scalar(0, DType::INT32)});
  const DType stored = r.s.input()->dtype();
  if (!r.has_dynamic_axis() || r.s.input()->type.is_quantized()) return y;
  if (stored == DType::FLOAT32) return w.op(is_maximum ? "Max" : "Min", {y, w.scalar(is_maximum ? -FLT_MAX : FLT_MAX)});
  if (stored == r.s.dtype() || !is_integer(stored)) return y;
  const auto [low, high] = ops::range_of(stored);
  return w.clip(y, static_cast<double>(low), static_cast<double>(high), DType::INT32);
}

Mapping reduction(Op op, Value (*write)(const Reduced&)) {
  return {op, [=](const Site& s) {
            require(std::ranges::count(open_shape(s.input()), 0) == 0, "its input is empty");
            const bool rescales_each_factor = op == Op::REDUCE_PROD && s.input()->type.is_quantized();
            require(!rescales_each_factor, "its input is quantised");
            const Reduced reduced{s, s.axes()};
            return Values{reduced.axes.empty() ? s.in() : write(reduced)};
          }};
}

}  // namespace

Mappings reduction_mappings() {
  using enum fb::BuiltinOperator;
  return {reduction(MEAN, reduced_mean),           reduction(SUM, reduced_sum),
          reduction(REDUCE_PROD, reduced_product), reduction(REDUCE_MAX, reduced_extreme),
          reduction(REDUCE_MIN, reduced_extreme),  reduction(REDUCE_ANY, reduced_extreme),
          reduction(REDUCE_ALL, reduced_extreme)};
}

}  // namespace opfit::onnx
