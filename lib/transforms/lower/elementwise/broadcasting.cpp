#include <algorithm>

#include "transforms/builders/floats.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

bool can_be_first_operand(const Node& node, size_t index) {
  return !node.input(index)->is_constant() && node.input(index)->shape() == node.output()->shape();
}

Outcome rewrite_swapped_operands(const Node& node, Builder& b) {
  if (can_be_first_operand(node, 0) || !can_be_first_operand(node, 1)) return no_match();
  require_static_floats(node);
  return b.replace(b.remake(node, {node.input(1), node.input(0)}));
}

Outcome rewrite_equal_ranks(const Node& node, Builder& b) {
  if (node.input(0)->rank() == node.input(1)->rank()) return no_match();
  require_static_floats(node);
  Tensors inputs = node.inputs();
  for (Tensor*& input : inputs) input = b.reshape(input, input->shape().widened(node.output()->rank()));
  return b.replace(b.remake(node, inputs));
}

// [4,1] + [1,3]  ->  [4,3] + [1,3]
Outcome rewrite_explicit_broadcast(const Node& node, Builder& b) {
  const size_t lead = node.input(0)->is_constant() ? 1 : 0;
  if (can_be_first_operand(node, 0) || can_be_first_operand(node, 1) || node.input(lead)->is_constant())
    return no_match();
  require_static_floats(node);
  return b.replace(b.remake(node, {repeated_to(b, node.input(lead), node.output()->shape()), node.input(1 - lead)}));
}

// CONCATENATION(x, c)  ->  CONCATENATION(x, SLICE(x) * 0 + c)
Outcome rewrite_constant_parts(const Node& node, Builder& b) {
  Tensors parts = node.inputs();
  const auto computed = std::ranges::find_if_not(parts, &Tensor::is_constant);
  if (computed == parts.end() || std::ranges::none_of(parts, &Tensor::is_constant)) return no_match();
  require_static_floats(node);
  for (Tensor*& part : parts)
    if (part->is_constant()) part = b.add(zeros_from(b, *computed, part->shape()), part);
  return b.replace(b.remake(node, parts));
}

}  // namespace

const Pattern& swap_operands() {
  static const Pattern pattern{
      .name = "swap-operands",
      .summary = "Swaps the operands of ADD or MUL so that the first is non-constant and has the result's shape",
      .ops = {Op::ADD, Op::MUL},
      .apply = rewrite_swapped_operands};
  return pattern;
}

const Pattern& equalize_ranks() {
  static const Pattern pattern{.name = "equalize-ranks",
                               .summary = "Reshapes the operands of ADD or MUL to the result's rank",
                               .ops = {Op::ADD, Op::MUL},
                               .apply = rewrite_equal_ranks};
  return pattern;
}

const Pattern& broadcast_by_concatenation() {
  static const Pattern pattern{
      .name = "broadcast-by-concatenation",
      .summary = "Broadcasts an operand of ADD or MUL explicitly, by repeating it to the result's shape",
      .ops = {Op::ADD, Op::MUL},
      .apply = rewrite_explicit_broadcast};
  return pattern;
}

const Pattern& compute_constant_parts() {
  static const Pattern pattern{
      .name = "compute-constant-parts",
      .summary =
          "Makes a constant input of CONCATENATION non-constant, by adding it to a zeroed slice of another input",
      .exactness = Exactness::finite_inputs,
      .ops = {Op::CONCATENATION},
      .apply = rewrite_constant_parts};
  return pattern;
}

}  // namespace opfit::transforms
