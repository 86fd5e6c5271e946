// Rewrites convolutions and matrix products into forms that more backends support.

#include "rewrite/folding.hpp"
#include "transforms/builders/floats.hpp"
#include "transforms/builders/matrices.hpp"
#include "transforms/builders/quantized.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

// Some output channels of a filter or a bias, with their scales.
Tensor* output_channels(Builder& b, const Array& all, Dim first, Dim count) {
  Type type = all.type.with_shape(all.type.shape.with(0, count));
  if (Quantization& quant = type.quant; quant.is_per_channel()) {
    require(quant.axis == 0, "the weights have scales along axis ", quant.axis);
    quant.scales.assign(all.type.quant.scales.begin() + first, all.type.quant.scales.begin() + first + count);
    quant.zero_points.assign(count, all.type.quant.zero_point());
  }
  const size_t channel_bytes = element_size(type.dtype) * type.shape.elements(1, type.shape.rank());
  return b.constant({type, all.data.slice(first * channel_bytes, count * channel_bytes)});
}

}  // namespace

// OP(x, weights)  ->  OP(x, weights, zeros)
DEFINE_PATTERN(explicit_bias, "Adds a zero bias to a convolution or FULLY_CONNECTED that has none",
               .ops = {Op::CONV_2D, Op::DEPTHWISE_CONV_2D, Op::FULLY_CONNECTED}) {
  Tensor* bias = node.optional_input(2);
  if ((bias != nullptr && bias->rank() == 1) || bit_width(node.input()->dtype()) == 16) return no_match();
  const Dim channels = node.input(1)->shape()[node.op == Op::DEPTHWISE_CONV_2D ? 3 : 0];
  bias = bias != nullptr ? b.reshape(bias, {channels}) : zero_bias(b, node.input(), node.input(1), channels);
  return b.replace(b.remake(node, {node.input(), node.input(1), bias}));
}

// FULLY_CONNECTED(x, w, bias)  ->  RESHAPE, 1x1 CONV_2D, RESHAPE
DEFINE_PATTERN(fully_connected_as_conv, "Replaces an int8 FULLY_CONNECTED with a 1x1 CONV_2D",
               .exactness = Exactness::within_rounding, .ops = {Op::FULLY_CONNECTED}) {
  const Tensor* weights = node.input(1);
  if (node.input()->dtype() != DType::INT8 || weights->dtype() != DType::INT8 || node.outputs().size() != 1)
    return no_match();
  if (!weights->is_plain_constant()) return decline("the weights are not a plain constant");
  if (weights->quant().zero_point() != 0) return decline("the weights have a zero point other than 0");
  return b.replace(by_pointwise_convolution(b, node, true));
}

// CONV_2D(x) in groups  ->  SPLIT, a CONV_2D for each group, CONCATENATION
DEFINE_PATTERN(convolve_each_group, "Replaces a grouped CONV_2D with one CONV_2D for each group",
               .ops = {Op::CONV_2D}) {
  constexpr Dim max_groups = 1024;
  Tensor* x = node.input();
  const Dim groups = x->shape()[3] / node.input(1)->shape()[3];
  if (groups == 1 || x->is_dynamic(3)) return no_match();
  if (groups > max_groups) return decline("it has ", groups, " groups, and the limit is ", max_groups);
  std::vector<Array> constants{expanded_value(node.input(1))};
  if (const Tensor* bias = node.optional_input(2)) constants.push_back(expanded_value(bias));
  const Dim channels = node.input(1)->shape()[0] / groups;
  Tensors parts = b.make_all(Op::SPLIT, {b.int32(3), x}, {{opt::num_splits, groups}}, std::vector<Result>(groups));
  for (Dim group = 0; group < groups; ++group) {
    Tensors inputs{parts[group]};
    for (const Array& all : constants) inputs.push_back(output_channels(b, all, group * channels, channels));
    parts[group] = b.remake(node, inputs).front();
  }
  return b.replace(b.concatenate(parts, 3));
}

// BATCH_MATMUL(a, b)  ->  RESHAPE(BATCH_MATMUL(a, b)), with one batch axis on both sides
DEFINE_PATTERN(one_batch_axis, "Merges the batch axes of a BATCH_MATMUL of rank 5 or more", .ops = {Op::BATCH_MATMUL}) {
  Tensors inputs = node.inputs();
  if (node.output()->rank() <= 4) return no_match();
  require_static_operands(node);
  const Shape& result = node.output()->shape();
  const int batch_rank = result.rank() - 2;
  for (Tensor*& input : inputs) {
    require(!input->quant().is_per_channel(), in_quotes(input->name), " is quantised per channel");
    Shape shape = input->shape().widened(result.rank());
    if (shape.elements(0, batch_rank) > 1) {
      std::copy_n(result.begin(), batch_rank, shape.begin());
      input = repeated_to(b, input, shape);
    }
    input = b.reshape(input, {shape.elements(0, batch_rank), shape[batch_rank], shape.back()});
  }
  return b.replace(b.reshape(b.remake(node, inputs).front(), result));
}

// BATCH_MATMUL(constant, x)  ->  TRANSPOSE(BATCH_MATMUL(x transposed, constant transposed))
DEFINE_PATTERN(constant_on_the_right,
               "Swaps and transposes the operands of a BATCH_MATMUL whose left operand is constant",
               .ops = {Op::BATCH_MATMUL}) {
  if (!node.input(0)->is_constant() || node.input(1)->is_constant()) return no_match();
  if (node.input(0)->dtype() != node.input(1)->dtype()) return no_match();
  const Settings adjoints{{opt::adj_x, !node.options[opt::adj_y]}, {opt::adj_y, !node.options[opt::adj_x]}};
  Tensor* product = b.remake(node, {node.input(1), node.input(0)}, adjoints).front();
  return b.replace(with_last_axes_swapped(b, product));
}

}  // namespace opfit::transforms
