#include "transforms/lower/quantized/tiny_multipliers.hpp"

#include <algorithm>
#include <cmath>

#include "transforms/builders/quantized.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

bool is_tiny(double multiplier) { return multiplier > 0 && multiplier < 0x1p-32; }

bool is_layer(const Node& node) {
  return node.op == Op::CONV_2D || node.op == Op::DEPTHWISE_CONV_2D || node.op == Op::FULLY_CONNECTED;
}

// One for each scale of a layer's weights, or for each input of another operator: the smallest that it passes through.
std::vector<double> multipliers_of(const Node& node) {
  const auto has_bytes = [](const Tensor* x) { return x->type.is_quantized() && bit_width(x->dtype()) == 8; };
  if (!has_bytes(node.input()) || !has_bytes(node.output())) return {};
  const double first = node.input()->quant().scale(), result = node.output()->quant().scale();
  if (node.op == Op::QUANTIZE) return {first / result};
  const Quantization& other = node.input(is_layer(node) ? In::weights : In::rhs)->quant();
  if (node.op == Op::MUL) return {first * other.scale() / result, first * other.scale() / result};
  std::vector<double> multipliers;
  if (is_layer(node)) {
    for (const float scale : other.scales) multipliers.push_back(first * scale / result);
    return multipliers;
  }
  // ADD and SUB bring both inputs to a common scale, with 20 bits more.
  const double common = 2 * std::max<double>(first, other.scale());
  for (const double scale : {first, double{other.scale()}})
    multipliers.push_back(std::min(scale / common, common / (0x1p20 * result)));
  return multipliers;
}

}  // namespace

std::optional<double> tiny_multiplier_of(const Node& node) {
  std::vector<double> tiny = multipliers_of(node);
  std::erase_if(tiny, std::not_fn(is_tiny));
  return tiny.empty() ? std::nullopt : std::optional(std::ranges::min(tiny));
}

// LiteRT rounds such a multiplier to 0, so the channel gives the zero point. Zero weights and a zero bias do the same.
DEFINE_PATTERN(zero_dead_channels,
               "Gives zero weights and an ordinary scale to the channels whose multiplier is below 2^-32",
               .ops = {Op::CONV_2D, Op::DEPTHWISE_CONV_2D, Op::FULLY_CONNECTED}) {
  if (!tiny_multiplier_of(node)) return no_match();
  Tensor *x = node.input(), *weights = node.input(In::weights), *bias = node.optional_input(In::bias);
  if (!weights->is_plain_constant() || (bias != nullptr && !bias->is_plain_constant()))
    return decline("its weights or bias are computed");
  const std::vector<double> multipliers = multipliers_of(node);
  const auto is_dead = [&](size_t channel) { return is_tiny(multipliers[channel % multipliers.size()]); };

  // If the input's scale is the tiny one, no float32 weight scale is large enough, so the input gets another.
  const float output_scale = node.output()->quant().scale();
  if (std::ranges::all_of(multipliers, is_tiny))
    x = with_quantization(b, x, Quantization::per_tensor(output_scale, x->quant().zero_point()));
  const float input_scale = x->quant().scale();

  Type type = weights->type;
  for (size_t channel = 0; channel < multipliers.size(); ++channel)
    if (is_dead(channel)) type.quant.scales[channel] = std::ldexp(output_scale / input_scale, -16);
  if (!std::ranges::all_of(type.quant.scales, [](float scale) { return std::isfinite(scale) && scale > 0; }))
    return decline("its scales are too far apart");
  Integers values = weights->value().integers();
  const size_t stride = type.quant.is_per_channel() ? type.shape.strides()[type.quant.axis] : 1;
  for (size_t i = 0; i < values.size(); ++i)
    if (is_dead(i / stride)) values[i] = type.quant.zero_point(i / stride % multipliers.size());
  weights = b.constant(Array::of_integers(type, values));
  Tensors inputs = node.inputs_with({{In::data, x}, {In::weights, weights}});
  if (bias != nullptr) {
    Integers sums = bias->value().integers();
    for (size_t channel = 0; channel < sums.size(); ++channel)
      if (is_dead(channel)) sums[channel] = 0;
    inputs[node.position(In::bias)] =
        b.constant(Array::of_integers(zero_bias(b, x, weights, std::ssize(sums))->type, sums));
  }
  return b.replace(b.remake(node, inputs));
}

// LiteRT rounds such a multiplier to 0, so the operand can be replaced by zeros with an ordinary scale.
DEFINE_PATTERN(zero_dead_operands, "Replaces an operand whose multiplier is below 2^-32 with zeros",
               .ops = {Op::ADD, Op::SUB, Op::MUL, Op::QUANTIZE}) {
  if (!tiny_multiplier_of(node)) return no_match();
  const std::vector<double> multipliers = multipliers_of(node);
  Tensors inputs = node.inputs();
  // The zeros take the other operand's scale, so that ADD and SUB keep their common scale.
  float scale = node.op == Op::MUL ? 1 : node.output()->quant().scale();
  for (size_t i = 0; i < inputs.size(); ++i)
    if (!is_tiny(multipliers.at(i))) scale = inputs[i]->quant().scale();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!is_tiny(multipliers[i])) continue;
    const Type unit{inputs[i]->dtype(), {1}, Quantization::per_tensor(1, 0)};
    const Quantization quant =
        Quantization::per_tensor(node.op == Op::MUL && i == 0 ? node.output()->quant().scale() : scale, 0);
    Tensor* zeros = b.mul(with_quantization(b, inputs[i], quant), b.constant(Array::of_integers(unit, {0})));
    inputs[i] = b.reshape(zeros, open_shape(inputs[i]));
  }
  return b.replace(b.remake(node, inputs));
}

}  // namespace opfit::transforms
