// Convolutions with a 1x1 filter.

#include "transforms/builders/floats.hpp"
#include "transforms/builders/windows.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {

// CONV_2D(x) with a stride  ->  CONV_2D(STRIDED_SLICE(x)) without
DEFINE_PATTERN(subsample_before_conv, "Moves the stride of a 1x1 CONV_2D into a STRIDED_SLICE before it",
               .ops = {Op::CONV_2D}) {
  const Dim down = node.options[opt::stride_h], across = node.options[opt::stride_w];
  if (node.input(1)->shape().elements(1, 3) != 1 || (down == 1 && across == 1)) return no_match();
  require_static_operands(node);
  Tensors inputs = node.inputs();
  inputs[0] = b.make(Op::STRIDED_SLICE,
                     {inputs[0], b.int32s({0, 0, 0, 0}), b.int32s(inputs[0]->shape()), b.int32s({1, down, across, 1})});
  return b.replace(b.remake(node, inputs, {{opt::stride_h, 1}, {opt::stride_w, 1}}));
}

// DEPTHWISE_CONV_2D(x) with a multiplier  ->  DEPTHWISE_CONV_2D(GATHER(x, [0, 0, 1, 1, ...])) without
DEFINE_PATTERN(repeat_channels, "Replaces a depth multiplier with a GATHER that repeats each channel",
               .ops = {Op::DEPTHWISE_CONV_2D}) {
  require_static_operands(node);
  const Dim channels = node.input()->shape()[3], copies = node.output()->shape()[3] / channels;
  if (copies == 1) return no_match();
  Tensors inputs = node.inputs();
  inputs[0] =
      b.gather(inputs[0], index_table(b, {channels * copies}, channels, copies, [](Dim c, Dim) { return c; }), 3);
  return b.replace(b.remake(node, inputs, {{opt::depth_multiplier, 1}}));
}

}  // namespace opfit::transforms
