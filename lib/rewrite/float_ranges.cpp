#include "rewrite/float_ranges.hpp"

#include <algorithm>
#include <cmath>

#include "ops/activation.hpp"
#include "ops/operators.hpp"

namespace opfit {
namespace {

constexpr FloatRange any_float{-INFINITY, INFINITY};

FloatRange float_hull(FloatRange a, FloatRange b) { return {std::min(a.min, b.min), std::max(a.max, b.max)}; }

FloatRange clamped(FloatRange x, double least, double most) {
  return {std::clamp(x.min, least, most), std::clamp(x.max, least, most)};
}

FloatRange magnitude(FloatRange x) { return {std::max({x.min, -x.max, 0.0}), std::max(-x.min, x.max)}; }

// Bounds are doubles, so one step on finite floats stays finite, and is brought back into the range of floats here.
FloatRange hull_of(std::initializer_list<double> corners) {
  FloatRange range{INFINITY, -INFINITY};
  for (double corner : corners) {
    if (std::isnan(corner)) return any_float;
    if (std::isfinite(corner)) corner = static_cast<float>(std::clamp<double>(corner, -FLT_MAX, FLT_MAX));
    range = float_hull(range, {corner, corner});
  }
  return range;
}

FloatRange product(FloatRange a, FloatRange b) {
  return hull_of({a.min * b.min, a.min * b.max, a.max * b.min, a.max * b.max});
}

FloatRange quotient(FloatRange a, FloatRange b) {
  return b.min > 0 || b.max < 0 ? product(a, {1 / b.max, 1 / b.min}) : any_float;
}

// An infinity in a convolution or matrix product gives NaN everywhere, so a model that works has none there.
bool has_weights(const Node& node) {
  const ops::Definition* definition = ops::find_definition(node);
  return definition != nullptr && definition->weights_operand && !ops::has_trait(node, ops::elementwise) &&
         !node.is_custom("MaxUnpooling2D");
}

std::optional<FloatRange> of_unary(Op op, FloatRange x) {
  using enum fb::BuiltinOperator;
  constexpr double largest_exponent = 88.7;
  switch (op) {
    case NEG:
      return FloatRange{-x.max, -x.min};
    case ABS:
      return magnitude(x);
    case SQUARE:
      return product(magnitude(x), magnitude(x));
    case RELU:
      return clamped(x, 0, INFINITY);
    case RELU6:
      return clamped(x, 0, 6);
    case LOGISTIC:
    case SOFTMAX:
    case RELU_0_TO_1:
      return FloatRange{0, 1};
    case TANH:
    case RELU_N1_TO_1:
    case SIGN:
      return FloatRange{-1, 1};
    case EXP:
      return hull_of(
          {std::exp(std::min(x.min, largest_exponent)), x.max > largest_exponent ? INFINITY : std::exp(x.max)});
    case LOG:
      return FloatRange{std::log(std::max(x.min, 0.0)), std::log(std::max<double>(x.max, FLT_MIN))};
    case SQRT:
      return FloatRange{std::sqrt(std::max(x.min, 0.0)), std::sqrt(std::max(x.max, 0.0))};
    case RSQRT:
      return FloatRange{0, x.min > 0 ? 1 / std::sqrt(x.min) : INFINITY};
    case SUM:
    case CUMSUM:
      return float_hull(op == SUM ? x : float_hull(x, {0, 0}),
                        {x.min < 0 ? -FLT_MAX : x.min, x.max > 0 ? FLT_MAX : x.max});
    case CAST:
    case DEQUANTIZE:
    case MEAN:
    case AVERAGE_POOL_2D:
    case RESIZE_BILINEAR:
      return x;
    default:
      return std::nullopt;
  }
}

std::optional<FloatRange> of_binary(const Node& node, FloatRange a, FloatRange b) {
  using enum fb::BuiltinOperator;
  const FloatRange difference = hull_of({a.min - b.max, a.max - b.min});
  switch (node.op) {
    case ADD:
      return hull_of({a.min + b.min, a.max + b.max});
    case SUB:
      return difference;
    case SQUARED_DIFFERENCE:
      return of_unary(SQUARE, difference);
    case MUL:
      return node.input(In::lhs) == node.input(In::rhs) ? of_unary(SQUARE, a) : product(a, b);
    case DIV:
      return quotient(a, b);
    case FLOOR_DIV:
      return float_hull(quotient(a, b), {});
    case POW:
      if (b.min == 2 && b.max == 2) return of_unary(SQUARE, a);
      if (!a.is_finite() || b.max > 8 || (b.min < 0 && magnitude(a).min == 0)) return any_float;
      return FloatRange{a.min >= 0 ? 0 : -FLT_MAX, FLT_MAX};
    case MAXIMUM:
      return FloatRange{std::max(a.min, b.min), std::max(a.max, b.max)};
    case MINIMUM:
      return FloatRange{std::min(a.min, b.min), std::min(a.max, b.max)};
    default:
      return std::nullopt;
  }
}

FloatRange activated(FloatRange x, Activation activation) {
  if (activation == Activation::RELU) return clamped(x, 0, INFINITY);
  if (activation == Activation::RELU6) return clamped(x, 0, 6);
  return activation == Activation::NONE ? x : FloatRange{-1, 1};
}

}  // namespace

std::optional<FloatRange>& FloatRanges::cached(const Tensor* tensor) {
  if (tensor->id() >= ranges_.size()) ranges_.resize(2 * tensor->id() + 1);
  return ranges_[tensor->id()];
}

// Without recursion, since graphs can be very deep.
FloatRange FloatRanges::range_of(const Tensor* tensor) {
  std::vector<const Tensor*> pending{tensor};
  while (!pending.empty()) {
    const Tensor* next = pending.back();
    const Node* producer = is_float(next->dtype()) && !next->is_variable ? next->producer() : nullptr;
    const size_t waiting = pending.size();
    if (!cached(next) && producer != nullptr && !has_weights(*producer))
      for (const Tensor* input : producer->inputs())
        if (input != nullptr && !cached(input)) pending.push_back(input);
    if (pending.size() > waiting) continue;
    if (!cached(next)) cached(next) = producer != nullptr ? of_result(*producer) : of_source(*next);
    pending.pop_back();
  }
  return cached(tensor).value_or(any_float);
}

FloatRange FloatRanges::from_elsewhere() const {
  return has_infinite_inputs_ || (crosses_calls_ && crosses_calls_()) ? any_float : FloatRange();
}

FloatRange FloatRanges::of_source(const Tensor& tensor) const {
  if (tensor.dtype() == DType::BOOL) return {0, 1};
  if (!is_float(tensor.dtype())) {
    const bool is_byte = tensor.dtype() == DType::INT8 || tensor.dtype() == DType::UINT8;
    const bool is_unsigned = is_byte && !tensor.quant().is_per_channel() && tensor.quant().scale() >= 0 &&
                             tensor.quant().zero_point() <= ops::range_of(tensor.dtype()).min;
    return {is_unsigned ? 0 : -FLT_MAX, FLT_MAX};
  }
  if (tensor.is_input() && (is_called_ || has_infinite_inputs_)) return from_elsewhere();
  const bool is_readable = tensor.dtype() == DType::FLOAT32 || tensor.dtype() == DType::FLOAT16;
  if (!is_readable || !tensor.is_plain_constant() || tensor.data.empty()) return {};
  FloatRange range{INFINITY, -INFINITY};
  for (size_t i = 0, count = tensor.shape().elements(); i < count; ++i) {
    const double value = load_real(tensor.dtype(), tensor.data.data(), i);
    range = float_hull(range, std::isnan(value) ? any_float : FloatRange{value, value});
  }
  return range;
}

FloatRange FloatRanges::of_result(const Node& node) const {
  const ops::Definition* definition = ops::find_definition(node);
  const Activation activation = definition != nullptr ? node.options.activation() : Activation::NONE;
  if (has_weights(node))
    return node.outputs().size() == 1 && !ops::may_have_effects(node) ? activated({}, activation) : FloatRange();
  if (definition != nullptr && definition->kind == ops::OperatorKind::stateful) return from_elsewhere();

  const auto range = [&](const Tensor* input) { return ranges_[input->id()].value_or(any_float); };
  const Tensors values = ops::value_inputs(node);
  std::optional<FloatRange> result;
  if (values.size() == 1) result = of_unary(node.op, range(values[0]));
  if (values.size() == 2) result = of_binary(node, range(values[0]), range(values[1]));
  if (result) return activated(*result, activation);

  // Other operators pass infinities on, and make none.
  if (!ops::has_trait(node, ops::moves_values | ops::selects_extreme) || values.empty()) result = FloatRange();
  if (ops::has_trait(node, ops::pads_with_zeros)) result = FloatRange{0, 0};
  for (const Tensor* input : values) result = float_hull(result.value_or(range(input)), range(input));
  if (!ops::has_trait(node, ops::monotonic) && !result.value_or(any_float).is_finite()) result = any_float;
  return activated(result.value_or(any_float), activation);
}

}  // namespace opfit
