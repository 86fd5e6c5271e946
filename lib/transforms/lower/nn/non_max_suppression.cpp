#include <cfloat>

#include "transforms/builders/floats.hpp"
#include "transforms/builders/indices.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {

// For each result: take the best score that is left, and put out the boxes that its box overlaps too much.
DEFINE_PATTERN(suppression_by_arg_max,
               "Unrolls NON_MAX_SUPPRESSION_V4 for up to 256 results. Of equal scores, the earlier box wins",
               .exactness = Exactness::within_rounding, .ops = {Op::NON_MAX_SUPPRESSION_V4}) {
  constexpr Dim max_results = 256;
  require_static_operands(node);
  const Dim count = node.output()->shape()[0], length = node.input(In::scores)->shape()[0];
  if (count > max_results) return decline("it keeps over ", max_results, " boxes");
  const auto op = [&](Op code, Tensor* x, Tensor* y) { return b.make(code, {x, y}); };
  const auto test = [&](Op code, Tensor* x, Tensor* y) { return b.make(code, {x, y}, {}, DType::BOOL); };
  const auto area = [&](Tensor* sides) {
    return b.reshape(b.mul(b.slice(sides, 1, 0, 1), b.slice(sides, 1, 1, 1)), {length});
  };
  Tensor *first = b.slice(node.input(In::boxes), 1, 0, 2), *second = b.slice(node.input(In::boxes), 1, 2, 2);
  Tensor *low = op(Op::MINIMUM, first, second), *high = op(Op::MAXIMUM, first, second);
  Tensor *areas = area(op(Op::SUB, high, low)), *scores = node.input(In::scores), *out = b.scalar(-FLT_MAX);

  Tensors kept, kept_scores;
  for (Dim i = 0; i < count; ++i) {
    Tensor* best = b.arg_max(b.reshape(scores, {1, length}), 1);
    kept.push_back(best);
    kept_scores.push_back(b.gather(scores, best, 0));
    Tensor* shared = area(b.make(Op::RELU, {op(Op::SUB, op(Op::MINIMUM, high, b.gather(high, best, 0)),
                                               op(Op::MAXIMUM, low, b.gather(low, best, 0)))}));
    Tensor* all = op(Op::MAXIMUM, op(Op::SUB, b.add(areas, b.gather(areas, best, 0)), shared), b.scalar(FLT_MIN));
    scores = b.make(Op::SELECT_V2, {test(Op::GREATER_EQUAL, op(Op::DIV, shared, all), node.input(3)), out, scores});
  }
  // A box without area does not put itself out, and is taken again until there are as many results as candidates.
  const auto count_above = [&](Tensor* values) {
    Tensor* passes = test(Op::GREATER, values, op(Op::MAXIMUM, node.input(4), out));
    return b.make(Op::SUM, {b.cast(passes, DType::FLOAT32), b.int32s({0})});
  };
  Tensor* found = op(Op::MINIMUM, count_above(b.concatenate(kept_scores, 0)), count_above(node.input(In::scores)));
  Tensor* is_valid = test(Op::LESS, b.cast(counting(b, {count}), DType::FLOAT32), found);
  return b.replace(Tensors{b.mul(b.concatenate(kept, 0), b.cast(is_valid, DType::INT32)), b.cast(found, DType::INT32)});
}

}  // namespace opfit::transforms
