#include "transforms/builders/floats.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {

// SPACE_TO_BATCH_ND(x)  ->  PAD, and for each spatial axis a TRANSPOSE that moves the place in the block to the front
DEFINE_PATTERN(space_to_batch_as_transpose, "Replaces SPACE_TO_BATCH_ND with PAD, RESHAPE and TRANSPOSE",
               .ops = {Op::SPACE_TO_BATCH_ND}) {
  Tensor* x = node.input();
  require_fixed_layout(node, x);
  const Integers blocks = constant_integers(node.input(1), "the block sizes");
  Integers paddings = constant_integers(node.input(2), "the paddings");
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

// The reverse, and then a SLICE for the crops.
DEFINE_PATTERN(batch_to_space_as_transpose, "Replaces BATCH_TO_SPACE_ND with RESHAPE, TRANSPOSE and SLICE",
               .ops = {Op::BATCH_TO_SPACE_ND}) {
  Tensor* x = node.input();
  require_fixed_layout(node, x);
  const Integers blocks = constant_integers(node.input(1), "the block sizes");
  const Integers crops = constant_integers(node.input(2), "the crops");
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

}  // namespace opfit::transforms
