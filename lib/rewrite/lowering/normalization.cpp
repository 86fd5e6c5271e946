#include "rewrite/builder.hpp"
#include "rewrite/lowerings.hpp"

namespace opfit::rewrite {
namespace {

// L2_NORMALIZATION(x) -> x / max(sqrt(sum(x^2)), 1e-6)
Outcome divide_rows_by_length(const Node& node, Builder& b) {
  Tensor* x = node.input();
  if (x->dtype() != DType::FLOAT32) return no_match();
  if (node.options.activation() != Activation::NONE) return decline("it has a fused activation");
  Tensor* squares = b.make(Op::SUM, {b.make(Op::SQUARE, {x}), b.int32s({x->rank() - 1})}, {{"keep_dims", true}});
  Tensor* length = b.make(Op::MAXIMUM, {b.make(Op::SQRT, {squares}), b.scalar(1e-6F)});
  return b.replace(b.make(Op::DIV, {x, length}));
}

}  // namespace

const Pattern& l2_normalization_from_sum() {
  static const Pattern pattern{.name = "l2-normalization-from-sum",
                               .summary = "L2_NORMALIZATION divides by the root of a SUM of squares",
                               .exactness = Exactness::finite_inputs,
                               .ops = {Op::L2_NORMALIZATION},
                               .apply = divide_rows_by_length};
  return pattern;
}

}  // namespace opfit::rewrite
