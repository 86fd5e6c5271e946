// For backends that have int8 kernels only. Subtracting 128 from each value and from the zero point changes no real
// value.

#include <algorithm>
#include <cmath>

#include "transforms/builders/quantized.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

bool is_uint8(const Tensor* x) { return x != nullptr && x->dtype() == DType::UINT8; }

// OP(uint8)  ->  QUANTIZE to int8, OP, QUANTIZE to uint8
Outcome replace_by_signed(const Node& node, Builder& b, Tensors inputs) {
  for (Tensor*& input : inputs)
    if (is_uint8(input)) input = flip_sign(b, with_quantization(b, input, scale_or_one(input)));
  std::vector<Result> results;
  for (const Tensor* output : node.outputs()) {
    if (output->quant().is_per_channel()) return decline("the output is quantised per channel");
    results.push_back(is_uint8(output) ? with_other_sign(DType::UINT8, scale_or_one(output)) : Result::like(output));
  }
  Tensors outputs = b.make_all(node, inputs, results);
  for (size_t i = 0; i < outputs.size(); ++i)
    if (is_uint8(node.output(i))) outputs[i] = with_quantization(b, flip_sign(b, outputs[i]), node.output(i)->quant());
  return b.replace(outputs);
}

// The int8 kernel keeps positions in 10 fraction bits, and the uint8 kernel in float.
bool resizes_alike(const Node& node) {
  const auto is_exact = [&](int axis) {
    const Dim corner = node.options[opt::align_corners] && node.output()->shape()[axis] > 1 ? 1 : 0;
    return 512 * (node.input()->shape()[axis] - corner) % (node.output()->shape()[axis] - corner) == 0;
  };
  return has_known_shape(*node.output()) && node.output()->shape().elements() > 0 && is_exact(1) && is_exact(2);
}

Outcome rewrite_as_int8(const Node& node, Builder& b) {
  if (std::ranges::none_of(node.inputs(), is_uint8) && std::ranges::none_of(node.outputs(), is_uint8))
    return no_match();
  if (node.op == Op::RESIZE_BILINEAR && !resizes_alike(node))
    return decline("the int8 kernel would round the positions");
  const bool rescales = node.op == Op::CONCATENATION && std::ranges::any_of(node.inputs(), [&](const Tensor* part) {
                          return part->quant() != node.output()->quant();
                        });
  return rescales ? no_match() : replace_by_signed(node, b, node.inputs());
}

}  // namespace

DEFINE_PATTERN(uint8_as_int8, "Runs a uint8 operator that only moves or compares values in int8",
               .ops = ops::operators_with(ops::moves_values | ops::selects_extreme | ops::compares_values)) {
  return rewrite_as_int8(node, b);
}

DEFINE_PATTERN(uint8_arithmetic_as_int8, "Runs uint8 arithmetic, an activation or a normalisation in int8",
               .exactness = Exactness::within_rounding,
               .ops = {Op::ADD,
                       Op::SUB,
                       Op::MUL,
                       Op::DIV,
                       Op::PRELU,
                       Op::AVERAGE_POOL_2D,
                       Op::MEAN,
                       Op::SUM,
                       Op::RESIZE_BILINEAR,
                       Op::RELU,
                       Op::RELU6,
                       Op::RELU_N1_TO_1,
                       Op::LEAKY_RELU,
                       Op::HARD_SWISH,
                       Op::LOGISTIC,
                       Op::TANH,
                       Op::SOFTMAX,
                       Op::LOG_SOFTMAX,
                       Op::L2_NORMALIZATION,
                       Op::FULLY_CONNECTED}) {
  return rewrite_as_int8(node, b);
}

// An int8 filter has no zero point. A channel whose values then lie within 127 of 0 keeps them; any other gets a
// coarser scale.
DEFINE_PATTERN(uint8_layer_as_int8,
               "Runs a uint8 convolution in int8; a channel whose weights span more than 127 from their zero point is "
               "rounded to a coarser scale",
               .exactness = Exactness::approximate, .ops = {Op::CONV_2D, Op::DEPTHWISE_CONV_2D, Op::TRANSPOSE_CONV}) {
  const Tensor* filter = node.input(1);
  if (!is_uint8(filter) || !is_uint8(node.output())) return no_match();
  if (!filter->is_plain_constant() || !is_quantized_byte(filter))
    return decline("the weights are not a constant with one scale");
  const int axis = node.op == Op::DEPTHWISE_CONV_2D ? 3 : 0;
  const Shape view = filter->shape().around(axis);
  const auto channel_of = [&](size_t i) { return static_cast<Dim>(i) / view[2] % view[1]; };
  std::vector<double> weights = filter->value().reals();
  std::vector<double> coarsening(view[1], 1);
  for (size_t i = 0; i < weights.size(); ++i) {
    weights[i] -= static_cast<double>(filter->quant().zero_point());
    coarsening[channel_of(i)] = std::max(coarsening[channel_of(i)], std::abs(weights[i]) / INT8_MAX);
  }
  for (size_t i = 0; i < weights.size(); ++i) weights[i] = std::round(weights[i] / coarsening[channel_of(i)]);
  Quantization quant{{}, Integers(view[1]), axis};
  for (const double factor : coarsening) quant.scales.push_back(static_cast<float>(filter->quant().scale() * factor));

  Tensors inputs = node.inputs();
  inputs[1] = b.constant(Array::of_reals({DType::INT8, filter->shape(), quant}, weights));
  const bool is_transposed = node.op == Op::TRANSPOSE_CONV;
  if (const Tensor* bias = node.optional_input(is_transposed ? 3 : 2)) {
    if (!bias->is_plain_constant()) return decline("the bias is computed");
    std::vector<double> sums = bias->value().reals();
    for (size_t i = 0; i < sums.size(); ++i) sums[i] = std::round(sums[i] / coarsening.at(i));
    inputs.back() =
        b.constant(Array::of_reals(zero_bias(b, inputs[is_transposed ? 2 : 0], inputs[1], view[1])->type, sums));
  }
  return replace_by_signed(node, b, inputs);
}

}  // namespace opfit::transforms
