// For backends that see every tensor as an image, and are right only in that shape.

#include <algorithm>

#include "transforms/builders/floats.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/lower/movement/merged_axes.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

Tensor* tiled_to(Builder& b, Tensor* x, const Shape& shape) {
  x = b.reshape(x, x->shape().widened(shape.rank()));
  if (x->shape() == shape) return x;
  Integers multiples;
  for (int axis = 0; axis < shape.rank(); ++axis) multiples.push_back(shape[axis] / x->shape()[axis]);
  return b.make(Op::TILE, {x, b.int32s(multiples)});
}

}  // namespace

// ADD([6], [6])  ->  RESHAPE(ADD([1,1,1,6], [1,1,1,6]))
DEFINE_PATTERN(elementwise_as_image, "Reshapes the operands of an elementwise operator to rank 4 with a batch of 1",
               .ops = ops::operators_with(ops::elementwise)) {
  const auto is_image = [](const Tensor* x) { return x->rank() == 4 && x->shape()[0] == 1; };
  if (node.inputs().size() < 2 || std::ranges::all_of(node.inputs(), is_image)) return no_match();
  require_static_operands(node);
  if (node.op == Op::SELECT && node.input(0)->rank() != node.input(1)->rank()) return no_match();
  Tensors inputs = merged_operands(node, b, 3);
  for (Tensor*& input : inputs) input = b.reshape(input, input->shape().widened(4));
  return b.replace(b.reshape(b.remake(node, inputs).front(), node.output()->shape()));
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

DEFINE_PATTERN(broadcast_as_tile, "Replaces BROADCAST_TO with TILE", .ops = {Op::BROADCAST_TO}) {
  require_static_operands(node);
  return b.replace(stored_as(b, tiled_to(b, node.input(), node.output()->shape()), node.output()));
}

// PAD([5,3])  ->  RESHAPE(PAD([1,1,5,3]))
DEFINE_PATTERN(widen_to_rank_4, "Runs a padding or SOFTMAX of lower rank at rank 4",
               .ops = {Op::PAD, Op::PADV2, Op::MIRROR_PAD, Op::SOFTMAX}) {
  Tensors inputs = node.inputs();
  if (node.input()->rank() >= 4) return no_match();
  require_static_operands(node);
  inputs[0] = b.reshape(inputs[0], inputs[0]->shape().widened(4));
  if (node.op != Op::SOFTMAX) {
    Integers paddings = constant_integers(inputs[1], "the paddings");
    paddings.insert(paddings.begin(), 8 - paddings.size(), 0);
    inputs[1] = b.int32s(paddings, {4, 2});
  }
  return b.replace(b.reshape(b.remake(node, inputs).front(), node.output()->shape()));
}

// BATCH_MATMUL([3,m,k], [k,n])  ->  RESHAPE(BATCH_MATMUL([1,3,m,k], TILE([1,1,k,n])))
DEFINE_PATTERN(equalize_batches, "Gives both operands of BATCH_MATMUL rank 4 and the same batch axes",
               .ops = {Op::BATCH_MATMUL}) {
  if (node.output()->rank() > 4) return no_match();
  require_static_operands(node);
  const Shape result = node.output()->shape().widened(4);
  Tensors inputs = node.inputs();
  for (Tensor*& input : inputs) {
    require(!input->quant().is_per_channel(), in_quotes(input->name), " is quantised per channel");
    input = tiled_to(b, input, input->shape().widened(4).with(0, result[0]).with(1, result[1]));
  }
  return inputs == node.inputs() ? no_match()
                                 : b.replace(b.reshape(b.remake(node, inputs).front(), node.output()->shape()));
}

// GATHER(x, [2,3] indices)  ->  RESHAPE(GATHER(x, [6] indices))
DEFINE_PATTERN(flatten_indices, "Reshapes the indices of GATHER to a vector, and its data to rank 4 at most",
               .ops = {Op::GATHER}) {
  Tensor* x = node.input();
  if (node.options[opt::batch_dims] != 0 || (node.input(1)->rank() == 1 && x->rank() <= 4)) return no_match();
  require_static_operands(node);
  int axis = x->shape().axis(node.options[opt::axis]);
  if (x->rank() > 4) x = b.reshape(x, x->shape().around(std::exchange(axis, 1)));
  Tensor* indices = b.reshape(node.input(1), {node.input(1)->shape().elements()});
  return b.replace(b.reshape(b.remake(node, {x, indices}, {{opt::axis, axis}}).front(), node.output()->shape()));
}

}  // namespace opfit::transforms
