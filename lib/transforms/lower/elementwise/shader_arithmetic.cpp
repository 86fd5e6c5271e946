#include <cmath>

#include "transforms/builders/floats.hpp"
#include "transforms/patterns.hpp"

// Float arithmetic in the forms that a GPU's shaders have, and within the range of float16.
namespace opfit::transforms {

// FLOOR(x)  ->  -CEIL(-x)
DEFINE_PATTERN(floor_from_ceil, "Replaces FLOOR with CEIL between two NEGs", .ops = {Op::FLOOR}) {
  return b.replace(b.make(Op::NEG, {b.make(Op::CEIL, {b.make(Op::NEG, {node.input()})})}));
}

// FLOOR_DIV(x, y)  ->  FLOOR(x / y)
// FLOOR_MOD(x, y)  ->  x - FLOOR(x / y) * y
DEFINE_PATTERN(floor_of_quotient,
               "Replaces a float FLOOR_DIV or FLOOR_MOD with DIV and FLOOR; a quotient can round up to a whole number",
               .exactness = Exactness::within_rounding, .ops = {Op::FLOOR_DIV, Op::FLOOR_MOD}) {
  if (node.output()->dtype() != DType::FLOAT32) return no_match();
  Tensor* quotient = b.make(Op::FLOOR, {b.make(Op::DIV, node.inputs())});
  if (node.op == Op::FLOOR_DIV) return b.replace(quotient);
  return b.replace(b.make(Op::SUB, {node.input(0), b.mul(quotient, node.input(1))}));
}

// SELECT_V2(constant, x, y)  ->  MAXIMUM(MINIMUM(x, m), MINIMUM(y, -m)), where m is infinite with the condition's sign
DEFINE_PATTERN(
    select_by_extremes,
    "Replaces a float SELECT_V2 that has a constant condition with MINIMUM and MAXIMUM, which can lose a NaN",
    .exactness = Exactness::within_rounding, .ops = {Op::SELECT_V2}) {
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
DEFINE_PATTERN(tile_summands, "Broadcasts the computed operands of ADD with TILE", .ops = {Op::ADD}) {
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
DEFINE_PATTERN(l2_normalization_by_peak,
               "For a float16 target, replaces L2_NORMALIZATION with a SUM of squares of values scaled to at most 1",
               .exactness = Exactness::within_rounding, .ops = {Op::L2_NORMALIZATION}) {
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

}  // namespace opfit::transforms
