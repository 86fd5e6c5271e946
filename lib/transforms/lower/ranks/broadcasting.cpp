// Makes broadcasting explicit, or puts it in the form that a backend takes.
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
  return b.replace(b.remake(node, {node.input(In::rhs), node.input(In::lhs)}));
}

DEFINE_PATTERN(equalize_ranks, "Reshapes the operands of ADD or MUL to the result's rank", .ops = {Op::ADD, Op::MUL}) {
  if (node.input(In::lhs)->rank() == node.input(In::rhs)->rank()) return no_match();
  require_static_floats(node);
  Tensors inputs = node.inputs();
  for (Tensor*& input : inputs) input = b.reshape(input, input->shape().widened(node.output()->rank()));
  return b.replace(b.remake(node, inputs));
}

// LESS([2,3], [3])  ->  LESS([2,3], [1,3]);  SELECT([2], [2,3], [2,3])  ->  SELECT_V2([2,1], [2,3], [2,3])
DEFINE_PATTERN(align_condition_ranks, "Reshapes the operands of a comparison or selection to the same rank",
               .ops = {Op::EQUAL, Op::NOT_EQUAL, Op::LESS, Op::LESS_EQUAL, Op::GREATER, Op::GREATER_EQUAL, Op::SELECT,
                       Op::SELECT_V2}) {
  Tensors inputs = node.inputs();
  if (!has_known_input_shapes(node) || inputs[0]->rank() == inputs[1]->rank()) return no_match();
  int rank = 0;
  for (const Tensor* input : inputs) rank = std::max(rank, input->rank());
  if (node.op == Op::SELECT) {
    Shape rows = node.input(In::condition)->shape();
    rows.resize(rank, 1);
    inputs = node.inputs_with({{In::condition, b.reshape(node.input(In::condition), rows)}});
  }
  for (Tensor*& input : inputs) input = b.reshape(input, input->shape().widened(rank));
  Tensor* y = b.make(node.op == Op::SELECT ? Op::SELECT_V2 : node.op, inputs, {}, Result::like(node.output()));
  return b.replace(b.reshape(y, node.output()->shape()));
}

// [4,1] + [1,3]  ->  [4,3] + [1,3]
DEFINE_PATTERN(broadcast_by_concatenation,
               "Broadcasts an operand of ADD or MUL explicitly, by repeating it to the result's shape",
               .ops = {Op::ADD, Op::MUL}) {
  const size_t lead = node.input(In::lhs)->is_constant() ? 1 : 0;
  if (can_be_first_operand(node, 0) || can_be_first_operand(node, 1) || node.input(lead)->is_constant())
    return no_match();
  require_static_floats(node);
  return b.replace(b.remake(node, {repeated_to(b, node.input(lead), node.output()->shape()), node.input(1 - lead)}));
}

// ADD([4,1], [1,3])  ->  ADD(TILE([4,1]), TILE([1,3]))
DEFINE_PATTERN(tile_summands, "Broadcasts the computed operands of ADD with TILE", .ops = {Op::ADD}) {
  if (std::ranges::any_of(node.inputs(), &Tensor::is_constant)) return no_match();
  require_static_operands(node);

  Tensors inputs = node.inputs();
  for (Tensor*& input : inputs) input = tiled_to(b, input, node.output()->shape());
  return inputs == node.inputs() ? no_match() : b.replace(b.remake(node, inputs));
}

// ADD([4,1], constant [1,3])  ->  ADD(TILE([4,1]), constant [1,3]); a selection gets all but its scalars tiled
DEFINE_PATTERN(tile_for_broadcast,
               "Broadcasts with TILE an operand that a constant would widen, and the operands of SELECT_V2",
               .ops = ops::operators_with(ops::elementwise)) {
  const bool selects = node.op == Op::SELECT_V2;
  if (node.op == Op::SELECT || (!selects && std::ranges::none_of(node.inputs(), &Tensor::is_constant)))
    return no_match();
  require_static_operands(node);
  Tensors inputs = node.inputs();
  for (Tensor*& input : inputs)
    if (!input->is_constant() || (selects && input->rank() > 0)) input = tiled_to(b, input, node.output()->shape());
  return inputs == node.inputs() ? no_match() : b.replace(b.remake(node, inputs));
}

}  // namespace opfit::transforms
