#include <cmath>

#include "transforms/builders/floats.hpp"
#include "transforms/patterns.hpp"

// Float arithmetic in the forms that a GPU's shaders have, and within the range of float16.
namespace opfit::transforms {
namespace {

// FLOOR(x)  ->  -CEIL(-x)
Outcome rewrite_floor_as_ceiling(const Node& node, Builder& b) {
  return b.replace(b.make(Op::NEG, {b.make(Op::CEIL, {b.make(Op::NEG, {node.input()})})}));
}

// FLOOR_DIV(x, y)  ->  FLOOR(x / y)
// FLOOR_MOD(x, y)  ->  x - FLOOR(x / y) * y
Outcome rewrite_floored_division(const Node& node, Builder& b) {
  if (node.output()->dtype() != DType::FLOAT32) return no_match();
  Tensor* quotient = b.make(Op::FLOOR, {b.make(Op::DIV, node.inputs())});
  if (node.op == Op::FLOOR_DIV) return b.replace(quotient);
  return b.replace(b.make(Op::SUB, {node.input(0), b.mul(quotient, node.input(1))}));
}

// SELECT_V2(constant, x, y)  ->  MAXIMUM(MINIMUM(x, m), MINIMUM(y, -m)), where m is infinite with the condition's sign
Outcome rewrite_constant_selection(const Node& node, Builder& b) {
  const Tensor* condition = node.input(0);
  if (!condition->is_plain_constant() || node.output()->dtype() != DType::FLOAT32) return no_match();
  require_static_operands(node);
  const auto unless_dropped = [&](Tensor* values, bool when) {
    std::vector<float> limits;
    for (const int64_t holds : condition->value().integers())
      limits.push_back((holds != 0) == when ? INFINITY : -INFINITY);
    return b.make(Op::MINIMUM, {values, b.floats(std::move(limits), condition->shape())});
  };
  Tensor* chosen = unless_dropped(node.input(1), true);
  return b.replace(b.make(Op::MAXIMUM, {chosen, unless_dropped(node.input(2), false)}));
}

// ADD([4,1], [1,3])  ->  ADD(TILE([4,1]), TILE([1,3]))
Outcome rewrite_tiled_summands(const Node& node, Builder& b) {
  if (std::ranges::any_of(node.inputs(), &Tensor::is_constant)) return no_match();
  require_static_operands(node);
  const Shape& result = node.output()->shape();
  Tensors inputs = node.inputs();
  for (Tensor*& input : inputs) {
    input = b.reshape(input, input->shape().widened(result.rank()));
    Integers multiples;
    for (int axis = 0; axis < result.rank(); ++axis) multiples.push_back(result[axis] / input->shape()[axis]);
    if (input->shape() != result) input = b.make(Op::TILE, {input, b.int32s(multiples)});
  }
  return inputs == node.inputs() ? no_match() : b.replace(b.remake(node, inputs));
}

// L2_NORMALIZATION(x)  ->  u / max(sqrt(sum(u^2)), 1e-6 / least), where u = x / max(|x|..., least)
// The second limit can win only where the first has, since otherwise u holds a 1.
Outcome rewrite_normalization_by_peak(const Node& node, Builder& b) {
  if (!b.float_format().is_narrow() || node.input()->dtype() != DType::FLOAT32) return no_match();
  if (node.options.activation() != Activation::NONE) return decline("it has a fused activation");
  const auto along_rows = [&](Op op, Tensor* x) {
    return b.make(op, {x, b.int32s({x->rank() - 1})}, {{opt::keep_dims, true}});
  };
  const auto divided = [&](Tensor* x, Tensor* by, float least) {
    return b.make(Op::DIV, {x, b.make(Op::MAXIMUM, {by, b.scalar(least)})});
  };
  const float least = b.float_format().min_normal;
  Tensor* scaled = divided(node.input(), along_rows(Op::REDUCE_MAX, b.make(Op::ABS, {node.input()})), least);
  Tensor* length = b.make(Op::SQRT, {along_rows(Op::SUM, b.make(Op::SQUARE, {scaled}))});
  return b.replace(divided(scaled, length, 1e-6F / least));
}

}  // namespace

const Pattern& floor_from_ceil() {
  static const Pattern pattern{.name = "floor-from-ceil",
                               .summary = "Replaces FLOOR with CEIL between two NEGs",
                               .ops = {Op::FLOOR},
                               .apply = rewrite_floor_as_ceiling};
  return pattern;
}

const Pattern& floor_of_quotient() {
  static const Pattern pattern{
      .name = "floor-of-quotient",
      .summary =
          "Replaces a float FLOOR_DIV or FLOOR_MOD with DIV and FLOOR; a quotient can round up to a whole number",
      .exactness = Exactness::within_rounding,
      .ops = {Op::FLOOR_DIV, Op::FLOOR_MOD},
      .apply = rewrite_floored_division};
  return pattern;
}

const Pattern& select_by_extremes() {
  static const Pattern pattern{
      .name = "select-by-extremes",
      .summary =
          "Replaces a float SELECT_V2 that has a constant condition with MINIMUM and MAXIMUM, which can lose a NaN",
      .exactness = Exactness::within_rounding,
      .ops = {Op::SELECT_V2},
      .apply = rewrite_constant_selection};
  return pattern;
}

const Pattern& tile_summands() {
  static const Pattern pattern{.name = "tile-summands",
                               .summary = "Broadcasts the computed operands of ADD with TILE",
                               .ops = {Op::ADD},
                               .apply = rewrite_tiled_summands};
  return pattern;
}

const Pattern& l2_normalization_by_peak() {
  static const Pattern pattern{
      .name = "l2-normalization-by-peak",
      .summary = "For a float16 target, replaces L2_NORMALIZATION with a SUM of squares of values scaled to at most 1",
      .exactness = Exactness::within_rounding,
      .ops = {Op::L2_NORMALIZATION},
      .apply = rewrite_normalization_by_peak};
  return pattern;
}

}  // namespace opfit::transforms
