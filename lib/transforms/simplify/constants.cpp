#include "rewrite/folding.hpp"
#include "transforms/engine.hpp"

namespace opfit::transforms {
namespace {

Outcome rewrite_constant_node(const Node& node, Builder& b) {
  // Weights are stored small on purpose; and RESHAPE is how a constant reaches an output.
  if (node.op == Op::DEQUANTIZE || node.op == Op::DENSIFY) return no_match();
  if (node.op == Op::RESHAPE && node.output()->is_exposed()) return no_match();
  const auto values = try_fold(node);
  if (!values) return no_match();
  Tensors results;
  for (const Array& value : *values) results.push_back(b.constant(value));
  return b.replace(results);
}

}  // namespace

const Pattern& fold_constants() {
  static const Pattern pattern{
      .name = "fold-constants",
      .summary = "An operator whose result is known becomes that constant, unless it is much larger",
      .apply = rewrite_constant_node};
  return pattern;
}

}  // namespace opfit::transforms
