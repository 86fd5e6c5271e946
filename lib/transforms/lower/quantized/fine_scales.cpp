#include "transforms/lower/quantized/fine_scales.hpp"

#include <cmath>

#include "transforms/patterns.hpp"

namespace opfit::transforms {

std::optional<std::vector<float>> coarser_weight_scales(const Node& layer) {
  const Tensor *x = layer.input(In::data), *weights = layer.input(In::weights), *bias = layer.optional_input(In::bias);
  if (!x->type.is_quantized() || !weights->type.is_quantized() || !layer.output()->type.is_quantized() ||
      !weights->is_plain_constant() || (bias != nullptr && !bias->is_plain_constant()))
    return std::nullopt;
  // A scale that must grow gets twice the least, so that rounding cannot leave it short.
  const std::vector<float>& given = weights->quant().scales;
  std::vector<float> scales = given;
  const auto need = [&](size_t channel, double least) {
    if (given[channel] < least) scales[channel] = std::max(scales[channel], static_cast<float>(2 * least));
  };
  for (size_t i = 0; i < given.size(); ++i) need(i, 0x1p-24 * layer.output()->quant().scale() / x->quant().scale());
  const std::vector<double> steps = bias != nullptr ? bias->value().reals() : std::vector<double>();
  for (size_t i = 0; i < steps.size(); ++i)
    need(i % given.size(), 0x1p-30 * std::abs(steps[i]) * given[i % given.size()]);
  return scales != given ? std::optional(scales) : std::nullopt;
}

DEFINE_PATTERN(coarsen_weight_scales,
               "Rounds the weights of nearly dead channels to a scale at which their bias fits in 32 bits",
               .exactness = Exactness::within_rounding,
               .ops = {Op::CONV_2D, Op::DEPTHWISE_CONV_2D, Op::FULLY_CONNECTED, Op::TRANSPOSE_CONV}) {
  const std::optional<std::vector<float>> scales = coarser_weight_scales(node);
  if (!scales) return no_match();
  const Tensor* weights = node.input(In::weights);
  Type type = weights->type;
  type.quant.scales = *scales;
  const auto rounded = [&](const Tensor* x, const Type& to, size_t stride) {
    std::vector<double> steps = x->value().reals();
    for (size_t i = 0; i < steps.size(); ++i) {
      const size_t channel = i / stride % scales->size();
      const auto zero = static_cast<double>(to.quant.zero_point(channel));
      steps[i] = zero + std::round((steps[i] - zero) * weights->quant().scales[channel] / (*scales)[channel]);
    }
    return b.constant(Array::of_reals(to, steps));
  };
  const size_t stride = type.quant.is_per_channel() ? type.shape.strides()[type.quant.axis] : 1;
  Tensors inputs = node.inputs_with({{In::weights, rounded(weights, type, stride)}});
  if (const Tensor* bias = node.optional_input(In::bias)) {
    Type sums = bias->type;
    sums.quant = {*scales, Integers(scales->size())};
    for (float& scale : sums.quant.scales) scale *= node.input(In::data)->quant().scale();
    inputs[node.position(In::bias)] = rounded(bias, sums, 1);
  }
  return b.replace(b.remake(node, inputs));
}

}  // namespace opfit::transforms
