#pragma once

#include "quantize/operators.hpp"

namespace opfit::quantizer {

// Of an input's scale times a weight's, over the result's. Kernels disagree below 2^-31.
inline constexpr float min_multiplier = 0x1p-28F;

// A layer's weights with a row for each output channel, whatever the filter's layout.
struct LayerWeights {
  explicit LayerWeights(const Node& layer, bool has_one_scale = false);

  std::span<float> row(size_t channel) { return std::span(values).subspan(channel * depth, depth); }
  std::span<const float> row(size_t channel) const { return std::span(values).subspan(channel * depth, depth); }
  // The position of a row's weight within the input's last axis.
  size_t input_channel(size_t channel, size_t position, size_t input_channels) const;

  // The least scale that holds a row's weights in int8.
  float min_scale(size_t channel) const;
  // That of each row. A row of zeros takes the largest.
  std::vector<float> scales() const;
  // Raised where the bias or the multiplier would not fit the kernel's integers. A row that is too small to move the
  // result gets an ordinary scale, and so rounds to zeros.
  std::vector<float> scales_between(const Type& input, const Type& result) const;

  Array float_filter() const;
  // These two round to nearest.
  Array int8_filter(const std::vector<float>& row_scales) const;
  Array integer_bias(const std::vector<float>& row_scales, const Type& input) const;

  Shape shape;
  bool is_per_tensor;
  bool is_depthwise;
  size_t channels;
  size_t depth;
  std::vector<float> values;
  std::vector<float> bias;  // zeros if the layer has none
};

}  // namespace opfit::quantizer
