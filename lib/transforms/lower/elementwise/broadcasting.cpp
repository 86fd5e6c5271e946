#include <algorithm>

#include "transforms/builders/floats.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

bool can_be_first_operand(const Node& node, size_t index) {
  return !node.input(index)->is_constant() && node.input(index)->shape() == node.output()->shape();
}

}  // namespace

DEFINE_PATTERN(swap_operands,
               "Swaps the operands of ADD or MUL so that the first is non-constant and has the result's shape",
               .ops = {Op::ADD, Op::MUL}) {
  if (can_be_first_operand(node, 0) || !can_be_first_operand(node, 1)) return no_match();
  require_static_floats(node);
  return b.replace(b.remake(node, {node.input(1), node.input(0)}));
}

DEFINE_PATTERN(equalize_ranks, "Reshapes the operands of ADD or MUL to the result's rank", .ops = {Op::ADD, Op::MUL}) {
  if (node.input(0)->rank() == node.input(1)->rank()) return no_match();
  require_static_floats(node);
  Tensors inputs = node.inputs();
  for (Tensor*& input : inputs) input = b.reshape(input, input->shape().widened(node.output()->rank()));
  return b.replace(b.remake(node, inputs));
}

// [4,1] + [1,3]  ->  [4,3] + [1,3]
DEFINE_PATTERN(broadcast_by_concatenation,
               "Broadcasts an operand of ADD or MUL explicitly, by repeating it to the result's shape",
               .ops = {Op::ADD, Op::MUL}) {
  const size_t lead = node.input(0)->is_constant() ? 1 : 0;
  if (can_be_first_operand(node, 0) || can_be_first_operand(node, 1) || node.input(lead)->is_constant())
    return no_match();
  require_static_floats(node);
  return b.replace(b.remake(node, {repeated_to(b, node.input(lead), node.output()->shape()), node.input(1 - lead)}));
}

// CONCATENATION(x, c)  ->  CONCATENATION(x, SLICE(x) * 0 + c)
DEFINE_PATTERN(compute_constant_parts,
               "Makes a constant input of CONCATENATION non-constant, by adding it to a zeroed slice of another input",
               .exactness = Exactness::finite_inputs, .ops = {Op::CONCATENATION}) {
  Tensors parts = node.inputs();
  const auto computed = std::ranges::find_if_not(parts, &Tensor::is_constant);
  if (computed == parts.end() || std::ranges::none_of(parts, &Tensor::is_constant)) return no_match();
  require_static_floats(node);
  for (Tensor*& part : parts)
    if (part->is_constant()) part = b.add(zeros_from(b, *computed, part->shape()), part);
  return b.replace(b.remake(node, parts));
}

}  // namespace opfit::transforms
