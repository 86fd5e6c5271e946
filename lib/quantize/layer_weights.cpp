#include "quantize/layer_weights.hpp"

#include <cmath>

#include "ir/real_values.hpp"
#include "quantize/encoding.hpp"
#include "quantize/weight_compression.hpp"

namespace opfit::quantizer {
namespace {

constexpr float tiny_scale = 1e-12F;

template <class T>
std::vector<T> transposed(const std::vector<T>& matrix, size_t rows) {
  std::vector<T> result(matrix.size());
  const size_t columns = matrix.size() / rows;
  for (size_t row = 0; row < rows; ++row)
    for (size_t column = 0; column < columns; ++column) result[column * rows + row] = matrix[row * columns + column];
  return result;
}

Quantization by_channel(std::vector<float> scales, int axis, bool is_per_tensor) {
  if (is_per_tensor) return Quantization::per_tensor(scales.front(), 0);
  std::vector<int64_t> zero_points(scales.size());
  return {std::move(scales), std::move(zero_points), axis};
}

}  // namespace

LayerWeights::LayerWeights(const Node& layer, bool has_one_scale)
    : shape(compressible_weights(layer).shape()),
      is_per_tensor(has_one_scale),
      is_depthwise(ops::channel_axis(layer) > 0),
      channels(shape[ops::channel_axis(layer)]),
      depth(shape.elements() / channels),
      values(real_values(compressible_weights(layer).value())),
      bias(channels) {
  if (is_depthwise) values = transposed(values, depth);
  if (const Tensor* stored = ops::is_layer(layer) ? layer.optional_input(In::bias) : nullptr)
    bias = real_values(stored->value());
  const auto is_finite = [](float value) { return std::isfinite(value); };
  if (!std::ranges::all_of(values, is_finite) || !std::ranges::all_of(bias, is_finite))
    fail(layer.label(), ": its weights have NaN or an infinity");
}

size_t LayerWeights::input_channel(size_t channel, size_t position, size_t input_channels) const {
  if (shape.rank() == 2) return position % input_channels;
  const size_t in_group = is_depthwise ? 1 : shape[3];
  return channel / (channels / (input_channels / in_group)) * in_group + position % in_group;
}

float LayerWeights::min_scale(size_t channel) const {
  float scale = tiny_scale;
  for (const float weight : row(channel)) scale = std::max(scale, std::abs(weight) / INT8_MAX);
  return scale;
}

std::vector<float> LayerWeights::scales() const {
  std::vector<float> least(channels);
  for (size_t channel = 0; channel < channels; ++channel) least[channel] = min_scale(channel);
  std::ranges::replace(least, tiny_scale, std::ranges::max(least));
  if (is_per_tensor) std::ranges::fill(least, std::ranges::max(least));
  return least;
}

std::vector<float> LayerWeights::scales_between(const Type& input, const Type& result) const {
  constexpr float dead_multiplier = 0x1p-10F;  // the bias keeps a thousandth of the result's step
  constexpr float negligible_steps = 0x1p-6F;
  const bool is_wide = input.dtype == DType::INT16;
  const float largest_bias = is_wide ? 0x1p38F : 0x1p29F;  // Ethos-U has 40 bits for it
  const float input_peak = input.quant.scale() * (is_wide ? INT16_MAX : UINT8_MAX);
  std::vector<float> least(channels);
  for (size_t i = 0; i < channels; ++i) {
    float reach = 0;
    for (const float weight : row(i)) reach += std::abs(weight) * input_peak;
    const float multiplier =
        !is_per_tensor && reach < negligible_steps * result.quant.scale() ? dead_multiplier : min_multiplier;
    least[i] = std::max(min_scale(i), std::max(std::abs(bias[i]) / largest_bias, result.quant.scale() * multiplier) /
                                          input.quant.scale());
  }
  if (is_per_tensor) std::ranges::fill(least, std::ranges::max(least));
  return least;
}

Array LayerWeights::float_filter() const {
  return Array::of(shape, is_depthwise ? transposed(values, channels) : values);
}

Array LayerWeights::int8_filter(const std::vector<float>& row_scales) const {
  std::vector<int8_t> stored(values.size());
  for (size_t channel = 0; channel < channels; ++channel)
    std::ranges::transform(row(channel), &stored[channel * depth], [scale = row_scales[channel]](float weight) {
      return static_cast<int8_t>(std::clamp<float>(std::round(weight / scale), -INT8_MAX, INT8_MAX));
    });
  return {{DType::INT8, shape, by_channel(row_scales, is_depthwise ? 3 : 0, is_per_tensor)},
          Bytes::of(is_depthwise ? transposed(stored, channels) : std::move(stored))};
}

Array LayerWeights::integer_bias(const std::vector<float>& row_scales, const Type& input) const {
  std::vector<float> products;
  std::vector<double> stored;
  for (size_t i = 0; i < channels; ++i) {
    products.push_back(row_scales[i] * input.quant.scale());
    stored.push_back(bias[i] / (double{row_scales[i]} * input.quant.scale()));
  }
  const DType dtype = input.dtype == DType::INT16 ? DType::INT64 : DType::INT32;
  return Array::of_reals({dtype, {std::ssize(stored)}, by_channel(std::move(products), 0, is_per_tensor)}, stored);
}

}  // namespace opfit::quantizer
