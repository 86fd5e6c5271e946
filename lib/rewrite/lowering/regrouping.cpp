#include "rewrite/lowering/float_parts.hpp"
#include "rewrite/lowerings.hpp"

namespace opfit::rewrite {
namespace {

// Either way, the columns of blocks and the rows within a block change places.
Outcome rewrite_blocks_as_transpose(const Node& node, Builder& b) {
  require_static_operands(node);
  const Dim block = node.options.integer("block_size");
  const bool spreads = node.op == Op::DEPTH_TO_SPACE;
  const Shape& deep = (spreads ? node.input() : node.output())->shape();
  Shape view{deep.elements(0, 2), deep[2], block, deep[3] / block};
  if (!spreads) std::swap(view[1], view[2]);
  return b.replace(b.reshape(b.transpose(b.reshape(node.input(), view), {0, 2, 1, 3}), node.output()->shape()));
}

Outcome rewrite_flat_fully_connected(const Node& node, Builder& b) {
  require_static_operands(node);
  const Dim depth = node.input(1)->shape().at(1);
  const Shape matrix{node.input()->shape().elements() / depth, depth};
  if (node.input()->shape() == matrix || node.outputs().size() != 1) return no_match();
  Tensors inputs = node.inputs();
  inputs[0] = b.reshape(inputs[0], matrix);
  return b.replace(b.reshape(b.remake(node, inputs, {{"keep_num_dims", false}}).front(), node.output()->shape()));
}

}  // namespace

const Pattern& blocks_as_transpose() {
  static const Pattern pattern{
      .name = "blocks-as-transpose",
      .summary = "DEPTH_TO_SPACE and SPACE_TO_DEPTH become a TRANSPOSE of rank 4 between two RESHAPEs",
      .ops = {Op::DEPTH_TO_SPACE, Op::SPACE_TO_DEPTH},
      .apply = rewrite_blocks_as_transpose};
  return pattern;
}

const Pattern& flatten_fully_connected() {
  static const Pattern pattern{.name = "flatten-fully-connected",
                               .summary = "FULLY_CONNECTED reads its input as a matrix, between two RESHAPEs",
                               .ops = {Op::FULLY_CONNECTED},
                               .apply = rewrite_flat_fully_connected};
  return pattern;
}

}  // namespace opfit::rewrite
