#include "transforms/builders/floats.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {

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

DEFINE_PATTERN(flatten_fully_connected,
               "Flattens the input of FULLY_CONNECTED to a matrix, and reshapes the result back",
               .ops = {Op::FULLY_CONNECTED}) {
  const Dim depth = node.input(1)->shape()[1];
  const Shape matrix{node.input()->is_static() ? node.input()->shape().elements() / depth : dynamic_dim, depth};
  if (open_shape(node.input()) == matrix || node.outputs().size() != 1) return no_match();
  Tensors inputs = node.inputs();
  inputs[0] = b.reshape(inputs[0], matrix);
  return b.replace(b.reshape(b.remake(node, inputs, {{opt::keep_num_dims, false}}).front(), open_shape(node.output())));
}

// CONV_2D([n, h, w, c])  ->  CONCATENATION(CONV_2D([1, h, w, c]), ...)
DEFINE_PATTERN(convolve_each_image, "Splits a batched, grouped CONV_2D into one CONV_2D per image",
               .ops = {Op::CONV_2D}) {
  Tensor* x = node.input();
  if (!x->is_static() || x->shape()[0] < 2 || x->shape()[3] == node.input(1)->shape()[3]) return no_match();
  const Dim batch = x->shape()[0];
  if (batch > 256) return decline("a batch of ", batch, " is too large to split");
  Tensors images =
      b.make_all(Op::SPLIT, {b.int32(0), x}, {{opt::num_splits, batch}}, std::vector(batch, Result::like(x)));
  Tensors inputs = node.inputs();
  for (Tensor*& image : images) {
    inputs[0] = image;
    image = b.remake(node, inputs).front();
  }
  return b.replace(b.concatenate(images, 0));
}

// SPACE_TO_BATCH_ND([n, length, c])  ->  the same on [n, length, 1, c]
DEFINE_PATTERN(two_spatial_axes,
               "Adds a second spatial axis of size 1 to a rank-3 SPACE_TO_BATCH_ND or BATCH_TO_SPACE_ND",
               .ops = {Op::SPACE_TO_BATCH_ND, Op::BATCH_TO_SPACE_ND}) {
  if (node.input()->rank() != 3) return no_match();
  const Integers block = constant_integers(node.input(1), "the block sizes");
  const Integers paddings = constant_integers(node.input(2), "the paddings");
  require_static_operands(node);
  const Tensors inputs{b.reshape(node.input(), node.input()->shape().with_inserted(2, 1)), b.int32s({block.at(0), 1}),
                       b.int32s({paddings.at(0), paddings.at(1), 0, 0}, {2, 2})};
  return b.replace(b.reshape(b.remake(node, inputs).front(), node.output()->shape()));
}

}  // namespace opfit::transforms
