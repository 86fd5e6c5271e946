#include "ops/window.hpp"
#include "rewrite/folding.hpp"
#include "transforms/builders/floats.hpp"
#include "transforms/builders/matrices.hpp"
#include "transforms/builders/quantized.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

// The scales of a filter or a bias whose channels are repeated.
Quantization repeated_scales(Quantization quant, Dim times) {
  if (!quant.is_per_channel()) return quant;
  const std::vector<float> once = quant.scales;
  for (Dim i = 1; i < times; ++i) quant.scales.insert(quant.scales.end(), once.begin(), once.end());
  quant.zero_points.resize(quant.scales.size());
  return quant;
}

// One filter for each phase (offset within a stride): every stride-th tap, reversed and padded with zeros.
Tensor* filters_by_phase(Builder& b, const Array& filter, Dim down, Dim across) {
  const Shape& old = filter.type.shape;
  const Shape shape{checked_mul(checked_mul(down, across), old[0]), ceil_div(old[1], down), ceil_div(old[2], across),
                    old[3]};
  require(shape.elements() - old.elements() <= largest_new_constant, "the filter would have shape ", shape);
  const std::vector<double> taps = filter.reals();
  const bool is_quantized = filter.type.is_quantized();
  std::vector<double> moved(shape.elements(), is_quantized ? static_cast<double>(filter.type.quant.zero_point()) : 0);
  auto tap = taps.begin();
  for (Dim channel = 0; channel < old[0]; ++channel)
    for (Dim y = 0; y < old[1]; ++y)
      for (Dim x = 0; x < old[2]; ++x) {
        const Dim output = (y % down * across + x % across) * old[0] + channel;
        const Dim cell = (output * shape[1] + shape[1] - 1 - y / down) * shape[2] + shape[2] - 1 - x / across;
        for (Dim i = 0; i < old[3]; ++i) moved[cell * old[3] + i] = *tap++;
      }
  return b.constant(
      Array::of_reals({filter.type.dtype, shape, repeated_scales(filter.type.quant, down * across)}, moved));
}

Tensor* bias_by_phase(Builder& b, const Array& bias, Dim phases) {
  const std::vector<double> once = bias.reals();
  std::vector<double> all;
  for (Dim i = 0; i < phases; ++i) all.insert(all.end(), once.begin(), once.end());
  return b.constant(
      Array::of_reals({bias.type.dtype, {std::ssize(all)}, repeated_scales(bias.type.quant, phases)}, all));
}

}  // namespace

// TRANSPOSE_CONV(int16, int32 bias)  ->  TRANSPOSE_CONV(int16, int64 bias)
DEFINE_PATTERN(widen_bias, "Stores the int32 bias of an int16 TRANSPOSE_CONV as int64",
               .exactness = Exactness::within_rounding, .ops = {Op::TRANSPOSE_CONV}) {
  const Tensor* bias = node.optional_input(In::bias);
  if (node.input(In::data)->dtype() != DType::INT16 || bias == nullptr || bias->dtype() != DType::INT32)
    return no_match();
  if (!bias->is_plain_constant()) return decline("the bias is computed");
  Tensor* wide = b.constant(Array::of_integers({DType::INT64, bias->shape(), bias->quant()}, bias->value().integers()));
  return b.replace(b.remake(node, {{In::bias, wide}}, {{opt::quantized_bias_type, DType::INT64}}));
}

// TRANSPOSE_CONV(x) with SAME padding  ->  SLICE(TRANSPOSE_CONV(x) with VALID padding)
DEFINE_PATTERN(crop_transpose_conv, "Replaces the SAME padding of TRANSPOSE_CONV with VALID padding and a SLICE",
               .ops = {Op::TRANSPOSE_CONV}) {
  if (node.options[opt::padding] != Padding::SAME) return no_match();
  require_static_operands(node);
  const Shape& filter = node.input(In::weights)->shape();
  const Shape& result = node.output()->shape();
  const ops::Window window = ops::Window::of(result, node.options, filter[1], filter[2]);
  Shape full = result;
  Integers begins(4);
  for (const auto& [axis, along] : {std::pair(1, window.rows), std::pair(2, window.columns)}) {
    full[axis] = (node.input(In::data)->shape()[axis] - 1) * along.stride + along.size;
    begins[axis] = along.pad_before;
    if (begins[axis] + result[axis] > full[axis]) return decline("the filter does not cover the stride");
  }
  Tensor* y = b.remake(node, {{In::shape, b.int32s(full)}}, {{opt::padding, Padding::VALID}}).front();
  return b.replace(full == result ? y : b.make(Op::SLICE, {y, b.int32s(begins), b.int32s(result)}));
}

// TRANSPOSE_CONV  ->  PAD, a CONV_2D that gives a block of pixels as channels, a TRANSPOSE that spreads them, SLICE
DEFINE_PATTERN(transpose_conv_as_conv,
               "Replaces TRANSPOSE_CONV with a CONV_2D whose channels are rearranged into pixels (depth to space)",
               .exactness = Exactness::finite_inputs, .ops = {Op::TRANSPOSE_CONV}) {
  require_static_operands(node);
  Tensor* x = node.input(In::data);
  if (x->dtype() != node.input(In::weights)->dtype())
    return decline("the input is ", x->dtype(), " and the filter ", node.input(In::weights)->dtype());
  if (!node.input(In::shape)->is_plain_constant()) return decline("the output shape is computed");
  const Array filter = expanded_value(node.input(In::weights));
  const Shape& result = node.output()->shape();
  const auto [rows, columns] = ops::Window::of(result, node.options, filter.type.shape[1], filter.type.shape[2]);
  Tensor* filters = filters_by_phase(b, filter, rows.stride, columns.stride);
  const Tensor* given_bias = node.optional_input(In::bias);
  Tensor* bias = given_bias != nullptr ? bias_by_phase(b, expanded_value(given_bias), rows.stride * columns.stride)
                                       : zero_bias(b, x, filters, filters->shape()[0]);
  const Dim height = ceil_div(rows.pad_before + result[1], rows.stride);
  const Dim width = ceil_div(columns.pad_before + result[2], columns.stride);
  const Integers paddings{
      0, 0, filters->shape()[1] - 1, height - x->shape()[1], filters->shape()[2] - 1, width - x->shape()[2], 0, 0};
  if (paddings != Integers(paddings.size())) x = b.make(Op::PAD, {x, b.int32s(paddings, {4, 2})});
  x = b.make(Op::CONV_2D, {x, filters, bias},
             {{opt::padding, Padding::VALID},
              {opt::stride_h, 1},
              {opt::stride_w, 1},
              {opt::fused_activation_function, node.options.activation()}},
             Result::like(node.output()));
  if (rows.stride > 1)
    x = b.transpose(b.reshape(x, {result[0] * height, width, rows.stride, columns.stride * result[3]}), {0, 2, 1, 3});
  x = b.reshape(x, {result[0], height * rows.stride, width * columns.stride, result[3]});
  return b.replace(b.slice(b.slice(x, 1, rows.pad_before, result[1]), 2, columns.pad_before, result[2]));
}

}  // namespace opfit::transforms
