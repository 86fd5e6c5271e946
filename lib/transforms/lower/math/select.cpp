#include <cmath>

#include "transforms/builders/floats.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

bool is_plain_integer(const Tensor* x) { return x->dtype() == DType::INT32 || x->dtype() == DType::INT64; }

Tensor* integer_like(Builder& b, const Tensor* x, int64_t value) {
  return b.constant(Array::of_integers({x->dtype()}, {value}));
}

// One of the two products is 0, so nothing overflows.
Tensor* selected_by_arithmetic(Builder& b, Tensor* condition, Tensor* x, Tensor* y) {
  Tensor* takes_x = b.cast(condition, x->dtype());
  Tensor* takes_y = b.make(Op::SUB, {integer_like(b, x, 1), takes_x});
  return b.make(Op::ADD, {b.mul(takes_x, x), b.mul(takes_y, y)});
}

}  // namespace

DEFINE_PATTERN(select_as_select_v2, "Replaces SELECT with SELECT_V2", .ops = {Op::SELECT}) {
  if (!has_known_input_ranks(node) || node.input(In::condition)->rank() != node.input(In::data)->rank())
    return no_match();
  return b.replace(b.make(Op::SELECT_V2, node.inputs(), {}, Result::like(node.output())));
}

// SELECT_V2(constant, x, y)  ->  MAXIMUM(MINIMUM(x, m), MINIMUM(y, -m)), where m is infinite with the condition's sign
DEFINE_PATTERN(
    select_by_extremes,
    "Replaces a float SELECT_V2 that has a constant condition with MINIMUM and MAXIMUM, which can lose a NaN",
    .exactness = Exactness::within_rounding, .ops = {Op::SELECT_V2}) {
  const Tensor* condition = node.input(In::condition);
  if (!condition->is_plain_constant() || node.output()->dtype() != DType::FLOAT32) return no_match();
  require_static_operands(node);
  const auto unless_dropped = [&](Tensor* values, bool when) {
    std::vector<float> limits;
    for (const int64_t holds : condition->value().integers())
      limits.push_back((holds != 0) == when ? INFINITY : -INFINITY);
    return b.make(Op::MINIMUM, {values, b.floats(std::move(limits), condition->shape())});
  };
  Tensor* chosen = unless_dropped(node.input(In::data), true);
  return b.replace(b.make(Op::MAXIMUM, {chosen, unless_dropped(node.input(In::otherwise), false)}));
}

// SELECT(c, x, y)  ->  c * x + (1 - c) * y
// For backends that can add, multiply and compare integers, but not select among them.
DEFINE_PATTERN(select_by_arithmetic,
               "Replaces an int32 or int64 SELECT, MAXIMUM, MINIMUM or ABS with c * x + (1 - c) * y",
               .ops = {Op::SELECT, Op::SELECT_V2, Op::MAXIMUM, Op::MINIMUM, Op::ABS}) {
  if (!is_plain_integer(node.output()) || !has_known_input_ranks(node)) return no_match();
  Tensor* x = node.input();
  if (node.op == Op::SELECT || node.op == Op::SELECT_V2) {
    if (node.op == Op::SELECT && x->rank() == 1 && node.input(In::data)->rank() > 1)
      x = b.reshape(x, Shape(node.input(In::data)->rank(), 1).with(0, open_shape(x)[0]));
    return b.replace(selected_by_arithmetic(b, x, node.input(In::data), node.input(In::otherwise)));
  }
  Tensor* y = node.op == Op::ABS ? b.make(Op::NEG, {x}) : node.input(In::rhs);
  Tensor* x_wins = b.make(node.op == Op::MINIMUM ? Op::LESS : Op::GREATER, {x, y}, {}, DType::BOOL);
  return b.replace(selected_by_arithmetic(b, x_wins, x, y));
}

// SELECT(c, x, y)  ->  CAST(SELECT(c, CAST(x), CAST(y))); quantised values go through float instead
DEFINE_PATTERN(select_wider_values,
               "Runs a selection among bool or 8-bit values in int32, or in float if they are quantised",
               .ops = {Op::SELECT, Op::SELECT_V2}) {
  const Tensor* y = node.output();
  if (bit_width(y->dtype()) != 8) return no_match();
  if (node.input(In::data)->quant() != y->quant() || node.input(In::otherwise)->quant() != y->quant())
    return decline("the values are quantised differently");
  const bool is_plain = y->quant().empty();
  if (!is_plain && (!is_integer(y->dtype()) || !has_moderate_scale(y))) return decline("the values have ", y->quant());
  const auto widened = [&](Tensor* x) {
    return is_plain ? b.cast(x, DType::INT32) : b.make(Op::DEQUANTIZE, {x}, {}, DType::FLOAT32);
  };
  const Tensors inputs{node.input(In::condition), widened(node.input(In::data)), widened(node.input(In::otherwise))};
  Tensor* chosen = b.make(node.op, inputs, {}, inputs[1]->dtype());
  return b.replace(is_plain ? b.cast(chosen, y->dtype()) : b.make(Op::QUANTIZE, {chosen}, {}, Result::like(y)));
}

}  // namespace opfit::transforms
