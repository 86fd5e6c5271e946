#include "transforms/workarounds/repeated_clamps.hpp"

#include "transforms/builders/floats.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {

bool repeats_clamp(const Node& node) {
  const Node* before = node.input()->producer();
  if (before == nullptr || node.input()->quant() != node.output()->quant()) return false;
  return before->op == node.op || before->options.activation() == activation_of(node.op);
}

DEFINE_PATTERN(drop_repeated_clamp, "Removes a RELU6 or RELU_N1_TO_1 whose input has just been clamped in the same way",
               .ops = {Op::RELU6, Op::RELU_N1_TO_1}) {
  return repeats_clamp(node) ? b.replace(node.input()) : no_match();
}

}  // namespace opfit::transforms
