#pragma once

#include "transforms/quantize/operators.hpp"

namespace opfit::quantizer {

// A layer's weights with a row for each output channel, whatever the filter's layout.
struct LayerWeights {
  explicit LayerWeights(const Node& layer);

  std::span<float> row(size_t channel) { return std::span(values).subspan(channel * depth, depth); }
  std::span<const float> row(size_t channel) const { return std::span(values).subspan(channel * depth, depth); }
  // The position of a row's weight within the input's last axis.
  size_t input_channel(size_t channel, size_t position, size_t input_channels) const;

  // The least scale for each row that holds its weights in int8.
  std::vector<float> scales() const;
  // The same, raised where the bias or the result's scale would otherwise not fit the kernel's integers.
  std::vector<float> scales_between(const Type& input, const Type& result) const;

  Array float_filter() const;
  // These two round to nearest.
  Array int8_filter(const std::vector<float>& row_scales) const;
  Array integer_bias(const std::vector<float>& row_scales, const Type& input) const;

  Shape shape;
  bool is_depthwise;
  size_t channels;
  size_t depth;
  std::vector<float> values;
  std::vector<float> bias;  // zeros if the layer has none
};

}  // namespace opfit::quantizer
