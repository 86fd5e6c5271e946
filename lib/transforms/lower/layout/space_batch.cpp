// SPACE_TO_BATCH_ND, SPACE_TO_DEPTH and their inverses.
#include "transforms/builders/floats.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {

// SPACE_TO_BATCH_ND([n, length, c])  ->  the same on [n, length, 1, c]
DEFINE_PATTERN(two_spatial_axes,
               "Adds a second spatial axis of size 1 to a rank-3 SPACE_TO_BATCH_ND or BATCH_TO_SPACE_ND",
               .ops = {Op::SPACE_TO_BATCH_ND, Op::BATCH_TO_SPACE_ND}) {
  if (node.input()->rank() != 3) return no_match();
  const Integers block = constant_integers(node.input(In::block_shape), "the block sizes");
  const Integers paddings = constant_integers(node.input(In::paddings), "the paddings");
  require_static_operands(node);
  const Tensors inputs{b.reshape(node.input(), node.input()->shape().with_inserted(2, 1)), b.int32s({block.at(0), 1}),
                       b.int32s({paddings.at(0), paddings.at(1), 0, 0}, {2, 2})};
  return b.replace(b.reshape(b.remake(node, inputs).front(), node.output()->shape()));
}

// SPACE_TO_BATCH_ND(x)  ->  PAD, and for each spatial axis a TRANSPOSE that moves the place in the block to the front
DEFINE_PATTERN(space_to_batch_as_transpose, "Replaces SPACE_TO_BATCH_ND with PAD, RESHAPE and TRANSPOSE",
               .ops = {Op::SPACE_TO_BATCH_ND}) {
  Tensor* x = node.input();
  require_fixed_layout(node, x);
  const Integers blocks = constant_integers(node.input(In::block_shape), "the block sizes");
  Integers paddings = constant_integers(node.input(In::paddings), "the paddings");
  paddings.insert(paddings.begin(), 2, 0);
  paddings.resize(2 * x->shape().size());
  if (node.output()->shape().elements() != x->shape().elements())
    x = b.make(Op::PAD, {x, b.int32s(paddings, {x->rank(), 2})});
  const Shape padded = x->shape();
  Dim inner = padded.elements(std::ssize(blocks) + 1, padded.rank());
  for (size_t axis = blocks.size(); axis > 0; --axis) {
    const Dim block = blocks[axis - 1];
    if (block > 1) x = b.transpose(b.reshape(x, {padded.elements() / block / inner, block, inner}), {1, 0, 2});
    inner *= padded[axis] / block;
  }
  return b.replace(stored_as(b, x, node.output()));
}

// BATCH_TO_SPACE_ND(x)  ->  a TRANSPOSE for each spatial axis, and SLICEs for the crops
DEFINE_PATTERN(batch_to_space_as_transpose, "Replaces BATCH_TO_SPACE_ND with RESHAPE, TRANSPOSE and SLICE",
               .ops = {Op::BATCH_TO_SPACE_ND}) {
  Tensor* x = node.input();
  require_fixed_layout(node, x);
  const Integers blocks = constant_integers(node.input(In::block_shape), "the block sizes");
  const Integers crops = constant_integers(node.input(In::paddings), "the crops");
  const Shape given = x->shape();
  Shape full = given.with(0, node.output()->shape()[0]);
  for (int axis = 1; axis <= std::ssize(blocks); ++axis) {
    const Dim block = blocks[axis - 1], inner = given.elements(axis + 1, given.rank());
    if (block > 1) x = b.transpose(b.reshape(x, {block, given.elements() / block / inner, inner}), {1, 0, 2});
    full[axis] *= block;
  }
  x = b.reshape(x, full);
  for (int axis = 1; axis <= std::ssize(blocks); ++axis)
    x = b.slice(x, axis, crops.at(2 * (axis - size_t{1})), node.output()->shape()[axis]);
  return b.replace(stored_as(b, x, node.output()));
}

// Both DEPTH_TO_SPACE and SPACE_TO_DEPTH swap two axes: the block's column, and the row within a block.
DEFINE_PATTERN(blocks_as_transpose,
               "Replaces DEPTH_TO_SPACE or SPACE_TO_DEPTH with a TRANSPOSE of rank 4 between two RESHAPEs",
               .ops = {Op::DEPTH_TO_SPACE, Op::SPACE_TO_DEPTH}) {
  require_static_operands(node);
  const Dim block = node.options[opt::block_size];
  const bool spreads = node.op == Op::DEPTH_TO_SPACE;
  const Shape& deep = (spreads ? node.input() : node.output())->shape();
  Shape view{deep.elements(0, 2), deep[2], block, deep[3] / block};
  if (!spreads) std::swap(view[1], view[2]);
  return b.replace(b.reshape(b.transpose(b.reshape(node.input(), view), {0, 2, 1, 3}), node.output()->shape()));
}

}  // namespace opfit::transforms
