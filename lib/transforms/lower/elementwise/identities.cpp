#include "rewrite/builder.hpp"
#include "rewrite/rewriter.hpp"
#include "transforms/patterns.hpp"

// Rewrites uncommon operators in terms of common ones.
namespace opfit::transforms {

// COS(x)  ->  1 - 2 * SQUARE(SIN(x / 2)). Unlike SIN(x + pi / 2), this stays accurate for a large x.
DEFINE_PATTERN(cos_from_sin, "Replaces COS(x) with 1 - 2 * SIN(x / 2)^2", .exactness = Exactness::within_rounding,
               .ops = {Op::COS}) {
  if (node.input()->dtype() != DType::FLOAT32) return no_match();
  Tensor* square = b.make(Op::SQUARE, {b.make(Op::SIN, {b.mul(node.input(), b.scalar(0.5F))})});
  return b.replace(b.add(b.mul(square, b.scalar(-2)), b.scalar(1)));
}

// CEIL(x)  ->  -FLOOR(-x)
DEFINE_PATTERN(ceil_from_floor, "Replaces CEIL with FLOOR between two NEGs", .ops = {Op::CEIL}) {
  return b.replace(b.make(Op::NEG, {b.make(Op::FLOOR, {b.make(Op::NEG, {node.input()})})}));
}

// L2_POOL_2D(x)  ->  SQRT(AVERAGE_POOL_2D(SQUARE(x)))
DEFINE_PATTERN(l2_pool_from_average, "Replaces L2_POOL_2D with SQUARE, AVERAGE_POOL_2D and SQRT",
               .exactness = Exactness::within_rounding, .ops = {Op::L2_POOL_2D}) {
  if (node.input()->dtype() != DType::FLOAT32 || node.options.activation() != Activation::NONE) return no_match();
  const Operation average{.op = Op::AVERAGE_POOL_2D, .options = node.options};
  return b.replace(b.make(Op::SQRT, b.make_all(average, {b.make(Op::SQUARE, {node.input()})}, {Result()})));
}

// LOG_SOFTMAX(x)  ->  d - LOG(SUM(EXP(d))), where d = x - REDUCE_MAX(x)
DEFINE_PATTERN(log_softmax_from_exp, "Replaces LOG_SOFTMAX with REDUCE_MAX, EXP, SUM and LOG",
               .exactness = Exactness::within_rounding, .ops = {Op::LOG_SOFTMAX}) {
  Tensor* x = node.input();
  if (x->dtype() != DType::FLOAT32 || x->rank() == 0) return no_match();
  const auto reduce = [&](Op op, Tensor* values) {
    return b.make(op, {values, b.int32s({x->rank() - 1})}, {{opt::keep_dims, true}});
  };
  Tensor* below_peak = b.make(Op::SUB, {x, reduce(Op::REDUCE_MAX, x)});
  return b.replace(b.make(Op::SUB, {below_peak, b.make(Op::LOG, {reduce(Op::SUM, b.make(Op::EXP, {below_peak}))})}));
}

// L2_NORMALIZATION(x) -> x / max(sqrt(sum(x^2)), 1e-6)
DEFINE_PATTERN(l2_normalization_from_sum,
               "Replaces L2_NORMALIZATION with a division by the square root of a SUM of squares",
               .exactness = Exactness::finite_inputs, .ops = {Op::L2_NORMALIZATION}) {
  Tensor* x = node.input();
  if (x->dtype() != DType::FLOAT32) return no_match();
  if (node.options.activation() != Activation::NONE) return decline("it has a fused activation");
  Tensor* squares = b.make(Op::SUM, {b.make(Op::SQUARE, {x}), b.int32s({x->rank() - 1})}, {{opt::keep_dims, true}});
  Tensor* length = b.make(Op::MAXIMUM, {b.make(Op::SQRT, {squares}), b.scalar(1e-6F)});
  return b.replace(b.make(Op::DIV, {x, length}));
}

}  // namespace opfit::transforms
