// CONV_2D and DEPTHWISE_CONV_2D.
#include "rewrite/folding.hpp"
#include "transforms/builders/floats.hpp"
#include "transforms/builders/matrices.hpp"
#include "transforms/builders/quantized.hpp"
#include "transforms/builders/windows.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
// OP(x, weights)  ->  OP(x, weights, zeros)
DEFINE_PATTERN(explicit_bias, "Adds a zero bias to a convolution or FULLY_CONNECTED that has none",
               .ops = {Op::CONV_2D, Op::DEPTHWISE_CONV_2D, Op::FULLY_CONNECTED}) {
  Tensor* bias = node.optional_input(In::bias);
  if ((bias != nullptr && bias->rank() == 1) || bit_width(node.input()->dtype()) == 16) return no_match();
  const Dim channels = node.input(In::weights)->shape()[ops::channel_axis(node)];
  bias = bias != nullptr ? b.reshape(bias, {channels}) : zero_bias(b, node.input(), node.input(In::weights), channels);
  return b.replace(b.remake(node, {{In::bias, bias}}));
}

// CONV_2D(x, SAME)  ->  CONV_2D(PAD(x), VALID)
DEFINE_PATTERN(uneven_padding_as_pad,
               "Replaces a convolution that has asymmetric SAME padding with PAD and a VALID convolution",
               .exactness = Exactness::finite_inputs, .ops = {Op::CONV_2D, Op::DEPTHWISE_CONV_2D}) {
  require_static_operands(node);
  const Shape& filter = node.input(In::weights)->shape();
  const auto [rows, columns] = ops::Window::of(node.input()->shape(), node.options, filter[1], filter[2]);
  if (rows.pad_before == rows.pad_after && columns.pad_before == columns.pad_after) return no_match();
  Tensor* padded = b.make(Op::PAD, {node.input(), b.int32s(paddings_of({rows, columns}), {4, 2})});
  return b.replace(b.remake(node, {{In::data, padded}}, {{opt::padding, Padding::VALID}}));
}

// CONV_2D([n, h, w, c])  ->  CONCATENATION(CONV_2D([1, h, w, c]), ...)
DEFINE_PATTERN(convolve_each_image, "Splits a batched, grouped CONV_2D into one CONV_2D per image",
               .ops = {Op::CONV_2D}) {
  Tensor* x = node.input();
  if (!x->is_static() || x->shape()[0] < 2 || x->shape()[3] == node.input(In::weights)->shape()[3]) return no_match();
  const Dim batch = x->shape()[0];
  if (batch > 256) return decline("a batch of ", batch, " is too large to split");
  Tensors images =
      b.make_all(Op::SPLIT, {b.int32(0), x}, {{opt::num_splits, batch}}, std::vector(batch, Result::like(x)));
  for (Tensor*& image : images) image = b.remake(node, {{In::data, image}}).front();
  return b.replace(b.concatenate(images, 0));
}

// CONV_2D(x) in groups  ->  SPLIT, a CONV_2D for each group, CONCATENATION
DEFINE_PATTERN(convolve_each_group, "Replaces a grouped CONV_2D with one CONV_2D for each group",
               .ops = {Op::CONV_2D}) {
  constexpr Dim max_groups = 1024;
  Tensor* x = node.input();
  const Dim groups = x->shape()[3] / node.input(In::weights)->shape()[3];
  if (groups == 1 || x->is_dynamic(3)) return no_match();
  if (groups > max_groups) return decline("it has ", groups, " groups, and the limit is ", max_groups);
  std::vector<Array> constants{expanded_value(node.input(In::weights))};
  if (const Tensor* bias = node.optional_input(In::bias)) constants.push_back(expanded_value(bias));
  const Dim channels = node.input(In::weights)->shape()[0] / groups;
  Tensors parts = b.make_all(Op::SPLIT, {b.int32(3), x}, {{opt::num_splits, groups}}, std::vector<Result>(groups));
  for (Dim group = 0; group < groups; ++group) {
    Tensors inputs{parts[group]};
    for (const Array& all : constants) inputs.push_back(b.constant(sliced(all, 0, group * channels, channels)));
    parts[group] = b.remake(node, inputs).front();
  }
  return b.replace(b.concatenate(parts, 3));
}

// CONV_2D(x) with a stride  ->  CONV_2D(STRIDED_SLICE(x)) without
DEFINE_PATTERN(subsample_before_conv, "Moves the stride of a 1x1 CONV_2D into a STRIDED_SLICE before it",
               .ops = {Op::CONV_2D}) {
  const Dim down = node.options[opt::stride_h], across = node.options[opt::stride_w];
  if (node.input(In::weights)->shape().elements(1, 3) != 1 || (down == 1 && across == 1)) return no_match();
  require_static_operands(node);
  Tensor* x = node.input();
  x = b.make(Op::STRIDED_SLICE, {x, b.int32s({0, 0, 0, 0}), b.int32s(x->shape()), b.int32s({1, down, across, 1})});
  return b.replace(b.remake(node, {{In::data, x}}, {{opt::stride_h, 1}, {opt::stride_w, 1}}));
}

// LiteRT derives the multiplier from the shapes, so the stored one may be wrong.
DEFINE_PATTERN(explicit_depth_multiplier, "Sets depth_multiplier to the value that the shapes imply",
               .ops = {Op::DEPTHWISE_CONV_2D}) {
  if (!has_known_input_shapes(node) || node.input()->shape()[3] == 0) return no_match();
  const Dim multiplier = node.input(In::weights)->shape()[3] / node.input()->shape()[3];
  if (multiplier == node.options[opt::depth_multiplier]) return no_match();
  return b.replace(b.remake(node, node.inputs(), {{opt::depth_multiplier, multiplier}}));
}

// DEPTHWISE_CONV_2D(x) with a multiplier  ->  DEPTHWISE_CONV_2D(GATHER(x, [0, 0, 1, 1, ...])) without
DEFINE_PATTERN(repeat_channels, "Replaces a depth multiplier with a GATHER that repeats each channel",
               .ops = {Op::DEPTHWISE_CONV_2D}) {
  require_static_operands(node);
  const Dim channels = node.input()->shape()[3], copies = node.output()->shape()[3] / channels;
  if (copies == 1) return no_match();
  Tensor* sources = index_table(b, {channels * copies}, channels, copies, [](Dim c, Dim) { return c; });
  return b.replace(b.remake(node, {{In::data, b.gather(node.input(), sources, 3)}}, {{opt::depth_multiplier, 1}}));
}

DEFINE_PATTERN(single_channel_as_conv, "Replaces a DEPTHWISE_CONV_2D of one channel with CONV_2D",
               .ops = {Op::DEPTHWISE_CONV_2D}) {
  if (node.input(In::weights)->shape().back() != 1 || node.optional_input(In::bias) == nullptr) return no_match();
  const Settings settings = node.options.settings(opt::padding, opt::stride_h, opt::stride_w, opt::dilation_h_factor,
                                                  opt::dilation_w_factor, opt::fused_activation_function);
  return b.replace(b.make(Op::CONV_2D, node.inputs(), settings, Result::like(node.output())));
}

}  // namespace opfit::transforms
