#include "transforms/lower/types/value_range.hpp"

#include <algorithm>
#include <cmath>

#include "ops/operators.hpp"
#include "ops/traits.hpp"
#include "transforms/builders/indices.hpp"

namespace opfit::transforms {
namespace {

constexpr ValueRange any_int32{INT32_MIN, INT32_MAX};

ValueRange hull(ValueRange a, ValueRange b) { return {std::min(a.min, b.min), std::max(a.max, b.max)}; }

using RealRange = std::optional<ops::Bounds<double>>;

// The bounds are widened to allow for float32 rounding.
RealRange combined_reals(Op op, ops::Bounds<double> a, ops::Bounds<double> b) {
  if (op == Op::DIV && b.min <= 0 && b.max >= 0) return std::nullopt;
  const auto apply = [op](double x, double y) {
    return op == Op::ADD ? x + y : op == Op::SUB ? x - y : op == Op::MUL ? x * y : x / y;
  };
  const auto [low, high] =
      std::minmax({apply(a.min, b.min), apply(a.min, b.max), apply(a.max, b.min), apply(a.max, b.max)});
  const double operands = op == Op::ADD || op == Op::SUB ? std::max({-a.min, a.max, -b.min, b.max}) : 0;
  const double slack = 0x1p-20 * std::max({-low, high, operands});
  return slack < 1e20 ? RealRange({low - slack, high + slack}) : std::nullopt;
}

ValueRange truncated(RealRange range) {
  if (!range || range->min < -0x1p30 || range->max > 0x1p30) return any_int32;
  return {static_cast<int64_t>(range->min) - 1, static_cast<int64_t>(range->max) + 1};
}

// Every tensor's range lies within int32, so that one step of arithmetic on ranges cannot overflow int64.
class RangeWalk {
 public:
  std::optional<ValueRange> of_node(const Node& node) {
    const std::optional<ValueRange> range = before_activation(node);
    return range && node.options.activation() != Activation::NONE ? hull(*range, {0, 1}) : range;
  }

  ValueRange of(const Tensor* x) {
    if (x->dtype() == DType::BOOL) return {0, 1};
    if (x->dtype() == DType::FLOAT32) return truncated(of_reals(x));
    if (!is_integer(x->dtype()) || x->dtype() == DType::UINT32 || bit_width(x->dtype()) > 32) return any_int32;
    if (x->dtype() != DType::INT32) return ops::range_of(x->dtype());
    if (x->is_plain_constant() && !x->data.empty()) {
      const auto [low, high] = std::ranges::minmax(x->value().integers());
      return {low, high};
    }
    if (x->producer() == nullptr || --steps_left_ < 0) return any_int32;
    if (const Node& top = *x->producer(); top.op == Op::TOPK_V2 && x != top.output())
      return {0, has_known_shape(*top.input()) ? top.input()->shape().back() - 1 : INT32_MAX};
    const std::optional<ValueRange> range = of_node(*x->producer());
    return range && fits_int32(*range) ? *range : any_int32;
  }

 private:
  // PyTorch divides indices in float.
  RealRange of_reals(const Tensor* x) {
    if (x->is_plain_constant() && !x->data.empty()) {
      const std::vector<double> values = x->value().reals();
      if (!std::ranges::all_of(values, [](double value) { return std::isfinite(value); })) return std::nullopt;
      return ops::Bounds<double>{std::ranges::min(values), std::ranges::max(values)};
    }
    const Node* node = x->producer();
    if (node == nullptr || --steps_left_ < 0) return std::nullopt;
    if (node->op == Op::CAST && !is_float(node->input()->dtype())) {
      const auto [low, high] = of(node->input());
      if (low == INT32_MIN || high == INT32_MAX) return std::nullopt;
      return ops::Bounds<double>{static_cast<double>(low), static_cast<double>(high)};
    }
    if (node->op == Op::RESHAPE || node->op == Op::GATHER || node->op == Op::TRANSPOSE) return of_reals(node->input());
    if (node->op == Op::FLOOR || node->op == Op::CEIL || node->op == Op::ROUND) {
      const RealRange a = of_reals(node->input());
      return a ? RealRange({a->min - 1, a->max + 1}) : a;
    }
    const bool is_arithmetic = node->op == Op::ADD || node->op == Op::SUB || node->op == Op::MUL || node->op == Op::DIV;
    if (!is_arithmetic || node->options.activation() != Activation::NONE) return std::nullopt;
    const RealRange a = of_reals(node->input(In::lhs)), b = of_reals(node->input(In::rhs));
    return a && b ? combined_reals(node->op, *a, *b) : std::nullopt;
  }

  std::optional<ValueRange> before_activation(const Node& node) {
    using enum fb::BuiltinOperator;
    if (ops::has_trait(node, ops::moves_values | ops::selects_extreme)) {
      std::optional<ValueRange> range;
      if (ops::has_trait(node, ops::pads_with_zeros)) range = ValueRange{0, 0};
      for (const Tensor* input : ops::value_inputs(node)) {
        const ValueRange own = of(input);
        range = hull(range.value_or(own), own);
      }
      return range;
    }
    switch (node.op) {
      case ARG_MAX:
      case ARG_MIN:
        if (!node.input()->is_static() || !node.input(In::axes)->is_plain_constant()) return ValueRange{0, INT32_MAX};
        return ValueRange{0, node.input()->shape()[constant_axis(node)] - 1};
      case CAST:
        return of(node.input());
      case NEG:
      case SUM: {
        const ValueRange a = of(node.input());
        if (node.op == NEG) return ValueRange{-a.max, -a.min};
        if (!node.input()->is_static()) return std::nullopt;
        const Dim terms = node.input()->shape().elements() / std::max<Dim>(1, node.output()->shape().elements());
        return hull(a, {checked_mul(a.min, terms), checked_mul(a.max, terms)});
      }
      case ADD:
      case SUB:
      case MUL:
      case DIV:
      case FLOOR_DIV:
      case FLOOR_MOD: {
        const ValueRange a = of(node.input(In::lhs));
        return combined(node.op, a, of(node.input(In::rhs)));
      }
      default:
        return std::nullopt;
    }
  }

  static std::optional<ValueRange> combined(Op op, ValueRange a, ValueRange b) {
    if (op == Op::ADD) return ValueRange{a.min + b.min, a.max + b.max};
    if (op == Op::SUB) return ValueRange{a.min - b.max, a.max - b.min};
    if (op == Op::MUL) {
      const auto [low, high] = std::minmax({a.min * b.min, a.min * b.max, a.max * b.min, a.max * b.max});
      return ValueRange{low, high};
    }
    if (b.min < 1) return std::nullopt;
    if (op == Op::FLOOR_MOD) return ValueRange{0, b.max - 1};
    return ValueRange{a.min < 0 ? a.min / b.min - (b.min > 1 ? 1 : 0) : 0, std::max<int64_t>(0, a.max / b.min)};
  }

  int steps_left_ = 256;
};

}  // namespace

std::optional<ValueRange> true_range(const Node& node) { return RangeWalk().of_node(node); }

ValueRange range_of(const Tensor* x) { return RangeWalk().of(x); }

bool fits_int32(ValueRange range) { return range.min >= INT32_MIN && range.max <= INT32_MAX; }

}  // namespace opfit::transforms
