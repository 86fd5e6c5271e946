// For backends that round where TFLite truncates.
#include "rewrite/builder.hpp"
#include "rewrite/rewriter.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {

// DIV(a, b)  ->  q + (q < 0 and q * b != a), where q = FLOOR_DIV(a, b)
DEFINE_PATTERN(div_from_floor_div,
               "Replaces an int32 DIV with FLOOR_DIV, plus 1 where the quotient is negative and inexact",
               .ops = {Op::DIV}) {
  if (node.output()->dtype() != DType::INT32 || node.options.activation() != Activation::NONE) return no_match();
  Tensor* floored = b.make(Op::FLOOR_DIV, node.inputs());
  Tensor* is_negative = b.make(Op::LESS, {floored, b.int32(0)}, {}, DType::BOOL);
  Tensor* has_remainder = b.make(Op::NOT_EQUAL, {b.mul(floored, node.input(1)), node.input(0)}, {}, DType::BOOL);
  return b.replace(b.add(floored, b.cast(b.make(Op::LOGICAL_AND, {is_negative, has_remainder}), DType::INT32)));
}

// CAST(x) to bool  ->  NOT_EQUAL(x, 0)
DEFINE_PATTERN(bool_by_comparison, "Replaces a CAST to bool with NOT_EQUAL to 0", .ops = {Op::CAST}) {
  const DType dtype = node.input()->dtype();
  if (node.output()->dtype() != DType::BOOL || (dtype != DType::FLOAT32 && dtype != DType::INT32)) return no_match();
  return b.replace(b.make(Op::NOT_EQUAL, {node.input(), b.constant(Array::of_reals({dtype}, {0}))}, {}, DType::BOOL));
}

}  // namespace opfit::transforms
