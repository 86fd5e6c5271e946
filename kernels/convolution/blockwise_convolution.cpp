#include "kernels/convolution/blockwise_convolution.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

#include "kernels/convolution/mixed_precision.hpp"

namespace opfit::kernels {
namespace {

uint32_t float16_bits(float exact) {
  const auto bits = std::bit_cast<uint32_t>(exact / float16_rebias);
  return (bits >> 16 & 0x8000) | (bits >> 13 & 0x7FFF);
}

// Four int4 values, as a byte each with `nibble_offset` added.
uint32_t spread_nibbles(const std::byte* from) {
  uint16_t four = 0;
  std::memcpy(&four, from, sizeof four);
  const uint32_t pairs = (four | uint32_t{four} << 8) & 0x00FF00FF;
  return ((pairs | pairs << 4) & 0x0F0F0F0F) ^ 0x08080808;
}

}  // namespace

BlockwiseWeights::BlockwiseWeights(const ConvolutionKernels& kernels, size_t outputs, size_t block_size,
                                   const std::byte* values, std::span<const float> scales)
    : vector(kernels),
      channels(outputs),
      block(block_size),
      blocks(scales.size() / outputs),
      width(blockwise_panels * vector.lanes),
      group_bytes((blocks * (block / 4 + 1) + blockwise_panels) * vector.lanes * sizeof(uint32_t)),
      packed(divide_up(channels, width) * group_bytes) {
  const size_t lanes = vector.lanes;
  const float* scale = scales.data();
  for (size_t channel = 0; channel < channels; ++channel) {
    const size_t panel = channel % width / lanes;
    auto* to = reinterpret_cast<uint32_t*>(packed.data() + channel / width * group_bytes) + channel % lanes;
    float unit_sum = 0;
    for (size_t i = 0; i < blocks; ++i, ++scale, to += lanes) {
      int32_t sum = 0;
      for (size_t step = 0; step < block / 4; ++step, values += 2, to += lanes) {
        const uint32_t four = spread_nibbles(values);
        *to |= four << 4 * panel;
        sum += static_cast<int32_t>(four * 0x01010101 >> 24) - 4 * nibble_offset;
      }
      *to |= float16_bits(*scale) << 16 * panel;
      unit_sum += static_cast<float>(sum) * *scale;
    }
    to[panel * lanes] = std::bit_cast<uint32_t>(unit_sum);
  }
}

BlockwiseLayer::BlockwiseLayer(std::shared_ptr<const BlockwiseWeights> weights, size_t rows, const float* bias,
                               Clamp clamp)
    : weights_(std::move(weights)),
      rows_(rows),
      depth_(weights_->blocks * weights_->block),
      clamp_(clamp),
      bias_(round_up(weights_->channels, weights_->width), -0.0F),
      bytes_(rows * depth_),
      starts_(rows * weights_->blocks),
      quantizations_(rows),
      zero_points_(rows),
      scales_(rows) {
  if (bias != nullptr) std::copy_n(bias, weights_->channels, bias_.begin());
}

void BlockwiseLayer::describe_row(size_t row) {
  const BlockwiseWeights& weights = *weights_;
  const int8_t* bytes = &bytes_[row * depth_];
  const DynamicQuantization& q = quantizations_[row];
  zero_points_[row] = static_cast<float>(q.zero_point);
  scales_[row] = q.scale;
  for (size_t i = 0; i < weights.blocks; ++i) {
    int32_t sum = 0;
    for (size_t done = 0; done < weights.block; done += block_unit, bytes += block_unit)
      sum += std::accumulate(bytes, bytes + block_unit, int16_t{0},
                             [](int16_t part, int8_t byte) { return static_cast<int16_t>(part + byte); });
    starts_[row * weights.blocks + i] = -nibble_offset * sum;
  }
}

void BlockwiseLayer::run(const float* input, float* output, ThreadPool& pool) {
  pool.run_ranges(rows_, depth_ / 2, [&](size_t begin, size_t end, int) {
    quantize_dynamically({input + begin * depth_, (end - begin) * depth_}, true, &weights_->vector,
                         &bytes_[begin * depth_], std::span(quantizations_).subspan(begin, end - begin));
    for (size_t row = begin; row < end; ++row) describe_row(row);
  });
  constexpr size_t strip = 2 * strip_pixels;
  const BlockwiseWeights& weights = *weights_;
  const size_t channels = weights.channels, width = weights.width;
  pool.run_ranges(divide_up(channels, width), (rows_ + 2) * depth_ / 2, [&](size_t begin, size_t end, int) {
    for (size_t row = 0; row < rows_; row += strip)
      for (size_t group = begin; group < end; ++group)
        weights.vector.gemm_blockwise({.input = &bytes_[row * depth_],
                                       .starts = &starts_[row * weights.blocks],
                                       .zero_points = &zero_points_[row],
                                       .scales = &scales_[row],
                                       .rows = std::min(strip, rows_ - row),
                                       .blocks = weights.blocks,
                                       .block = weights.block,
                                       .weights = weights.packed.data() + group * weights.group_bytes,
                                       .bias = &bias_[group * width],
                                       .output = output + row * channels + group * width,
                                       .output_pitch = channels,
                                       .channels = channels - group * width,
                                       .clamp = clamp_});
  });
}

}  // namespace opfit::kernels
