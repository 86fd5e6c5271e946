#include "kernels/convolution/blockwise_convolution.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/convolution/blocking.hpp"
#include "kernels/convolution/mixed_precision.hpp"

namespace opfit::kernels {
namespace {

class BlockwiseConvolution final : public Convolution {
 public:
  BlockwiseConvolution(const ConvolutionSpec& spec, size_t block, std::span<const float> scales,
                       const ConvolutionKernels& vector)
      : vector_(vector),
        kernel_(vector.gemm_bytes),
        rows_(spec.window.batch),
        depth_(spec.input_channels),
        channels_(spec.output_channels),
        block_(block),
        blocks_(depth_ / block),
        width_(blockwise_panels * vector.lanes),
        block_bytes_(width_ * (2 * sizeof(float) + block * size_of(kernel_.weight))),
        group_bytes_(blocks_ * block_bytes_ + 2 * width_ * sizeof(float)),
        clamp_(spec.clamp),
        weights_(divide_up(channels_, width_) * group_bytes_),
        bytes_(rows_ * depth_),
        staged_(rows_ * depth_ * size_of(kernel_.input)),
        zero_points_(rows_),
        scales_(rows_) {
    for (size_t i = 0; i < scales.size(); ++i) term<float>(i / blocks_, i % blocks_ + 1, -1) = scales[i];
  }

  void set_weights(const void* weights, const void* bias) override {
    const auto* next = static_cast<const int8_t*>(weights);
    for (size_t channel = 0; channel < channels_; ++channel) {
      float unit_sum = 0;
      for (size_t block = 0; block < blocks_; ++block, next += block_) {
        kernel_.weight == Operand::int8 ? place<int8_t>(channel, block, next) : place<int16_t>(channel, block, next);
        const int32_t sum = std::accumulate(next, next + block_, 0);
        term<int32_t>(channel, block, 0) = static_cast<int32_t>(-int64_t{flip()} * sum);
        unit_sum += static_cast<float>(sum) * term<float>(channel, block + 1, -1);
      }
      term<float>(channel, blocks_, 0) = unit_sum;
      term<float>(channel, blocks_, 1) = bias ? static_cast<const float*>(bias)[channel] : -0.0F;
    }
  }

  std::string_view name() const override { return "blockwise"; }

  size_t scratch_bytes() const override { return 0; }

  void run(const void* input, void* output, ThreadPool& pool) const override {
    pool.run_ranges(rows_, depth_ / 2, [&](size_t begin, size_t end, int) {
      for (size_t row = begin; row < end; ++row) stage(static_cast<const float*>(input), row);
    });
    constexpr size_t strip = 2 * strip_pixels;
    pool.run_ranges(
        divide_up(channels_, width_), blockwise_panels * rows_ * depth_ / kernel_.depth,
        [&](size_t begin, size_t end, int) {
          for (size_t row = 0; row < rows_; row += strip) {
            for (size_t group = begin; group < end; ++group)
              vector_.gemm_blockwise({.input = staged_.data() + row * depth_ * size_of(kernel_.input),
                                      .zero_points = &zero_points_[row],
                                      .scales = &scales_[row],
                                      .rows = std::min(strip, rows_ - row),
                                      .blocks = blocks_,
                                      .block = block_,
                                      .weights = weights_.data() + group * group_bytes_,
                                      .output = static_cast<float*>(output) + row * channels_ + group * width_,
                                      .output_pitch = channels_,
                                      .channels = channels_ - group * width_,
                                      .clamp = clamp_});
          }
        });
  }

 private:
  // Staging adds this to each input, and a block's sum starts by taking that off again.
  uint8_t flip() const { return kernel_.input == Operand::int8 ? 0 : 0x80; }

  // Where a block starts, moved by some rows of a 32-bit value for each channel.
  std::byte* row_at(size_t channel, size_t block, int rows) {
    return weights_.data() + channel / width_ * group_bytes_ + block * block_bytes_ +
           rows * static_cast<ptrdiff_t>(width_ * sizeof(float));
  }

  template <class T>
  T& term(size_t channel, size_t block, int rows) {
    return reinterpret_cast<T*>(row_at(channel, block, rows))[channel % width_];
  }

  template <class Packed>
  void place(size_t channel, size_t block, const int8_t* weights) {
    const size_t depth = kernel_.depth;
    Packed* to = reinterpret_cast<Packed*>(row_at(channel, block, 1)) + channel % width_ * depth;
    for (const int8_t* end = weights + block_; weights != end; weights += depth, to += width_ * depth)
      std::copy_n(weights, depth, to);
  }

  void stage(const float* input, size_t row) const {
    const size_t first = row * depth_;
    const DynamicQuantization q = quantize_dynamically({input + first, depth_}, true, &vector_, &bytes_[first]);
    zero_points_[row] = static_cast<float>(q.zero_point);
    scales_[row] = q.scale;
    kernel_.stage({.from = &bytes_[first],
                   .to = staged_.data() + first * size_of(kernel_.input),
                   .length = depth_,
                   .count = 1,
                   .flip = flip()});
  }

  const ConvolutionKernels& vector_;
  Microkernel kernel_;
  size_t rows_;
  size_t depth_;
  size_t channels_;
  size_t block_;
  size_t blocks_;
  size_t width_;  // The channels in a group, which one job computes.
  size_t block_bytes_;
  size_t group_bytes_;
  Clamp clamp_;
  AlignedBuffer weights_;
  mutable AlignedVector<int8_t> bytes_;
  mutable AlignedBuffer staged_;
  mutable std::vector<float> zero_points_;
  mutable std::vector<float> scales_;
};

}  // namespace

std::unique_ptr<Convolution> make_blockwise_convolution(const ConvolutionSpec& spec, size_t block,
                                                        std::span<const float> scales,
                                                        const ConvolutionKernels& vector) {
  return std::make_unique<BlockwiseConvolution>(spec, block, scales, vector);
}

}  // namespace opfit::kernels
