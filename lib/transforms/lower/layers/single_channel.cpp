// On one channel, a depthwise convolution is an ordinary one with the same filter.
#include "transforms/patterns.hpp"

namespace opfit::transforms {

DEFINE_PATTERN(single_channel_as_conv, "Replaces a DEPTHWISE_CONV_2D of one channel with CONV_2D",
               .ops = {Op::DEPTHWISE_CONV_2D}) {
  if (node.input(1)->shape().back() != 1 || node.optional_input(2) == nullptr) return no_match();
  const Settings settings = node.options.settings(opt::padding, opt::stride_h, opt::stride_w, opt::dilation_h_factor,
                                                  opt::dilation_w_factor, opt::fused_activation_function);
  return b.replace(b.make(Op::CONV_2D, node.inputs(), settings, Result::like(node.output())));
}

}  // namespace opfit::transforms
