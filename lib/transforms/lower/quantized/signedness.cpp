// For backends that have an operator in only one of int8 and uint8. Moving each value and the zero point by 128 changes
// no real value.
#include <algorithm>
#include <cmath>

#include "transforms/builders/quantized.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

bool has_dtype(const Tensors& tensors, DType dtype) {
  return std::ranges::any_of(tensors, [&](const Tensor* x) { return x != nullptr && x->dtype() == dtype; });
}

// OP(int8)  ->  QUANTIZE to uint8, OP, QUANTIZE to int8; or the reverse, if `from` is uint8
Outcome replace_by_other_sign(const Node& node, Builder& b, Tensors inputs, DType from) {
  for (Tensor*& x : inputs)
    if (x != nullptr && x->dtype() == from) x = flip_sign(b, with_quantization(b, x, scale_or_one(x)));
  std::vector<Result> results;
  for (const Tensor* y : node.outputs()) {
    if (y->quant().is_per_channel()) return decline("the output is quantised per channel");
    results.push_back(y->dtype() == from ? with_other_sign(from, scale_or_one(y)) : Result::like(y));
  }
  Tensors outputs = b.make_all(node, inputs, results);
  for (size_t i = 0; i < outputs.size(); ++i)
    if (const Tensor* y = node.output(i); y->dtype() == from)
      outputs[i] = with_quantization(b, flip_sign(b, outputs[i]), y->quant());
  return b.replace(outputs);
}

Outcome replace_by_uint8(const Node& node, Builder& b) {
  if (!has_dtype(node.inputs(), DType::INT8) || has_dtype(node.inputs(), DType::FLOAT32)) return no_match();
  return replace_by_other_sign(node, b, node.inputs(), DType::INT8);
}

// The int8 kernel keeps positions in 10 fraction bits, and the uint8 kernel in float.
bool resizes_alike(const Node& node) {
  const auto is_exact = [&](int axis) {
    const Dim corner = node.options[opt::align_corners] && node.output()->shape()[axis] > 1 ? 1 : 0;
    return 512 * (node.input()->shape()[axis] - corner) % (node.output()->shape()[axis] - corner) == 0;
  };
  return has_known_shape(*node.output()) && node.output()->shape().elements() > 0 && is_exact(1) && is_exact(2);
}

Outcome replace_by_int8(const Node& node, Builder& b) {
  if (!has_dtype(node.inputs(), DType::UINT8) && !has_dtype(node.outputs(), DType::UINT8)) return no_match();
  if (node.op == Op::RESIZE_BILINEAR && !resizes_alike(node))
    return decline("the int8 kernel would round the positions");
  const bool rescales = node.op == Op::CONCATENATION && std::ranges::any_of(node.inputs(), [&](const Tensor* part) {
                          return part->quant() != node.output()->quant();
                        });
  return rescales ? no_match() : replace_by_other_sign(node, b, node.inputs(), DType::UINT8);
}

}  // namespace

DEFINE_PATTERN(int8_as_uint8, "Runs an int8 operator that only moves or compares values in uint8",
               .ops = ops::operators_with(ops::moves_values | ops::selects_extreme | ops::compares_values)) {
  return replace_by_uint8(node, b);
}

DEFINE_PATTERN(int8_arithmetic_as_uint8, "Runs an int8 mean, normalisation or FULLY_CONNECTED in uint8",
               .exactness = Exactness::within_rounding,
               .ops = {Op::MEAN, Op::L2_NORMALIZATION, Op::LOG_SOFTMAX, Op::FULLY_CONNECTED}) {
  return replace_by_uint8(node, b);
}

DEFINE_PATTERN(uint8_as_int8, "Runs a uint8 operator that only moves or compares values in int8",
               .ops = ops::operators_with(ops::moves_values | ops::selects_extreme | ops::compares_values)) {
  return replace_by_int8(node, b);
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
  return replace_by_int8(node, b);
}

// An int8 filter has no zero point. A channel whose values then lie within 127 of 0 keeps them; any other gets a
// coarser scale.
DEFINE_PATTERN(uint8_layer_as_int8,
               "Runs a uint8 convolution in int8; a channel whose weights span more than 127 from their zero point is "
               "rounded to a coarser scale",
               .exactness = Exactness::approximate, .ops = {Op::CONV_2D, Op::DEPTHWISE_CONV_2D, Op::TRANSPOSE_CONV}) {
  const Tensor* filter = node.input(In::weights);
  if (filter->dtype() != DType::UINT8 || node.output()->dtype() != DType::UINT8) return no_match();
  if (!filter->is_plain_constant() || !is_quantized_byte(filter))
    return decline("the weights are not a constant with one scale");
  const int axis = ops::channel_axis(node);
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

  Tensor* signed_filter = b.constant(Array::of_reals({DType::INT8, filter->shape(), quant}, weights));
  Tensors inputs = node.inputs_with({{In::weights, signed_filter}});
  if (const Tensor* bias = node.optional_input(In::bias)) {
    if (!bias->is_plain_constant()) return decline("the bias is computed");
    std::vector<double> sums = bias->value().reals();
    for (size_t i = 0; i < sums.size(); ++i) sums[i] = std::round(sums[i] / coarsening.at(i));
    inputs[node.position(In::bias)] =
        b.constant(Array::of_reals(zero_bias(b, node.input(In::data), signed_filter, view[1])->type, sums));
  }
  return replace_by_other_sign(node, b, inputs, DType::UINT8);
}

}  // namespace opfit::transforms
