#include "transforms/lower/types/value_range.hpp"

#include <algorithm>

#include "ops/traits.hpp"

namespace opfit::transforms {
namespace {

constexpr ValueRange any_int32{INT32_MIN, INT32_MAX};

ValueRange hull(ValueRange a, ValueRange b) { return {std::min(a.min, b.min), std::max(a.max, b.max)}; }

// Every tensor's range lies within int32, so that one step of arithmetic on ranges cannot overflow int64.
class RangeWalk {
 public:
  std::optional<ValueRange> of_node(const Node& node) {
    const std::optional<ValueRange> range = before_activation(node);
    return range && node.options.activation() != Activation::NONE ? hull(*range, {0, 1}) : range;
  }

 private:
  ValueRange of(const Tensor* x) {
    if (x->dtype() == DType::BOOL) return {0, 1};
    if (!is_integer(x->dtype()) || x->dtype() == DType::UINT32 || bit_width(x->dtype()) > 32) return any_int32;
    if (x->dtype() != DType::INT32) return ops::range_of(x->dtype());
    if (x->is_plain_constant() && !x->data.empty()) {
      const auto [least, most] = std::ranges::minmax(x->value().integers());
      return {least, most};
    }
    if (x->producer() == nullptr || --steps_left_ < 0) return any_int32;
    const std::optional<ValueRange> range = of_node(*x->producer());
    return range && fits_int32(*range) ? *range : any_int32;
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
        if (!node.input()->is_static() || !node.input(1)->is_plain_constant()) return ValueRange{0, INT32_MAX};
        return ValueRange{0, node.input()->shape()[node.input()->shape().axis(node.input(1)->value().integer())] - 1};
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
      case FLOOR_DIV:
      case FLOOR_MOD: {
        const ValueRange a = of(node.input(0));
        return combined(node.op, a, of(node.input(1)));
      }
      default:
        return std::nullopt;
    }
  }

  static std::optional<ValueRange> combined(Op op, ValueRange a, ValueRange b) {
    if (op == Op::ADD) return ValueRange{a.min + b.min, a.max + b.max};
    if (op == Op::SUB) return ValueRange{a.min - b.max, a.max - b.min};
    if (op == Op::MUL) {
      const auto [least, most] = std::minmax({a.min * b.min, a.min * b.max, a.max * b.min, a.max * b.max});
      return ValueRange{least, most};
    }
    if (b.min < 1) return std::nullopt;
    if (op == Op::FLOOR_MOD) return ValueRange{0, b.max - 1};
    return ValueRange{a.min < 0 ? a.min / b.min - (b.min > 1 ? 1 : 0) : 0, std::max<int64_t>(0, a.max / b.min)};
  }

  int steps_left_ = 256;
};

}  // namespace

std::optional<ValueRange> true_range(const Node& node) { return RangeWalk().of_node(node); }

bool fits_int32(ValueRange range) { return range.min >= INT32_MIN && range.max <= INT32_MAX; }

}  // namespace opfit::transforms
