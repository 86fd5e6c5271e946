#include "rewrite/folding.hpp"
#include "rewrite/rewriter.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {

DEFINE_PATTERN(fold_constants,
               "Replaces an operator whose result is known with a constant (constant folding), unless that is much "
               "larger than its inputs") {
  // Folding these would expand compressed weights. A constant needs its RESHAPE to become a graph output.
  if (node.op == Op::DEQUANTIZE || node.op == Op::DENSIFY) return no_match();
  if ((node.op == Op::RESHAPE || node.op == Op::SQUEEZE) && node.output()->is_exposed()) return no_match();
  const auto values = try_fold(node);
  if (!values) return no_match();
  Tensors results;
  for (const Array& value : *values) results.push_back(b.constant(value));
  return b.replace(results);
}

}  // namespace opfit::transforms
