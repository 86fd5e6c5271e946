#include "transforms/patterns.hpp"

namespace opfit::transforms {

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

// L2_NORMALIZATION(x)  ->  u / max(sqrt(sum(u^2)), 1e-6 / min_peak), where u = x / max(|x|..., min_peak)
// The lower bound on the length matters only if every |x| is below min_peak; otherwise u contains a 1.
DEFINE_PATTERN(l2_normalization_by_peak,
               "For a float16 target, replaces L2_NORMALIZATION with a SUM of squares of values scaled to at most 1",
               .exactness = Exactness::within_rounding, .ops = {Op::L2_NORMALIZATION}) {
  if (!b.float_format().is_narrow() || node.input()->dtype() != DType::FLOAT32) return no_match();
  if (node.options.activation() != Activation::NONE) return decline("it has a fused activation");
  const auto along_rows = [&](Op op, Tensor* x) {
    return b.make(op, {x, b.int32s({x->rank() - 1})}, {{opt::keep_dims, true}});
  };
  const auto divided = [&](Tensor* x, Tensor* by, float min_peak) {
    return b.make(Op::DIV, {x, b.make(Op::MAXIMUM, {by, b.scalar(min_peak)})});
  };
  const float min_peak = b.float_format().min_normal;
  Tensor* scaled = divided(node.input(), along_rows(Op::REDUCE_MAX, b.make(Op::ABS, {node.input()})), min_peak);
  Tensor* length = b.make(Op::SQRT, {along_rows(Op::SUM, b.make(Op::SQUARE, {scaled}))});
  return b.replace(divided(scaled, length, 1e-6F / min_peak));
}

}  // namespace opfit::transforms
