#include "kernels/convolution/blockwise_convolution.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/convolution/blocking.hpp"
#include "kernels/convolution/mixed_precision.hpp"
#include "kernels/convolution/packed_weights.hpp"

namespace opfit::kernels {
namespace {

ConvolutionSpec on_bytes(ConvolutionSpec spec) {
  spec.element = Element::int8;
  spec.raw_sums = true;
  return spec;
}

class BlockwiseConvolution final : public Convolution {
 public:
  BlockwiseConvolution(const ConvolutionSpec& spec, size_t block, std::span<const float> scales, const ConvolutionKernels& vector)
      : vector_(vector),
        kernel_(vector.gemm_bytes),
        rows_(spec.window.batch),
        depth_(spec.input_channels),
        channels_(spec.output_channels),
        block_(block),
        blocks_(depth_ / block),
        clamp_(spec.clamp),
        weights_(on_bytes(spec), vector, kernel_, {blocks_, block, channels_}),
        starts_(round_up(channels_, vector.lanes) * blocks_),
        scales_(round_up(channels_, vector.lanes) * blocks_),
        unit_sums_(channels_),
        bias_(channels_),
        bytes_(rows_ * depth_),
        staged_((rows_ * depth_ + kernel_.depth) * size_of(kernel_.input)),
        codings_(rows_) {
    for (size_t i = 0; i < scales.size(); ++i) scales_[slot_of(i / blocks_, i % blocks_)] = scales[i];
    for (size_t i = 0; i < blocks_; ++i) run_offsets_.push_back(i * block);
    for (size_t row = 0; row < rows_; ++row) {
      input_offsets_.push_back(row * depth_);
      output_offsets_.push_back(row * channels_);
    }
  }

  void set_weights(const void* weights, const void* bias) override {
    weights_.pack(weights, nullptr);
    const auto* next = static_cast<const int8_t*>(weights);
    for (size_t channel = 0; channel < channels_; ++channel) {
      bias_[channel] = bias ? static_cast<const float*>(bias)[channel] : -0.0F;
      unit_sums_[channel] = 0;
      for (size_t block = 0; block < blocks_; ++block, next += block_) {
        const int32_t sum = std::accumulate(next, next + block_, 0);
        const size_t slot = slot_of(channel, block);
        starts_[slot] = static_cast<int32_t>(-int64_t{flip()} * sum);
        unit_sums_[channel] += static_cast<float>(sum) * scales_[slot];
      }
    }
  }

  std::string_view name() const override { return "blockwise"; }

  size_t scratch_bytes() const override { return 0; }

  void run(const void* input, void* output, ThreadPool& pool) const override {
    pool.run_ranges(rows_, depth_ / 2, [&](size_t begin, size_t end, int) {
      for (size_t row = begin; row < end; ++row) stage(static_cast<const float*>(input), row);
    });
    const size_t panels_in_a_share = 4, width = panels_in_a_share * vector_.lanes;
    pool.run_ranges(divide_up(channels_, width), panels_in_a_share * rows_ * depth_ / kernel_.depth, [&](size_t begin, size_t end, int) {
      multiply(begin * width, std::min(end * width, channels_) - begin * width, static_cast<float*>(output));
    });
  }

 private:
  // Staging adds this to each input, and a block's sum starts by taking that off again.
  uint8_t flip() const { return kernel_.input == Operand::int8 ? 0 : 0x80; }

  size_t slot_of(size_t channel, size_t block) const {
    return (channel / vector_.lanes * blocks_ + block) * vector_.lanes + channel % vector_.lanes;
  }

  void stage(const float* input, size_t row) const {
    const size_t first = row * depth_;
    codings_[row] = quantize_dynamically({input + first, depth_}, true, &vector_, &bytes_[first]);
    kernel_.stage({.from = &bytes_[first], .to = staged_.data() + first * size_of(kernel_.input), .length = depth_, .count = 1, .flip = flip()});
  }

  void multiply(size_t channel, size_t count, float* output) const {
    ConvolutionJob job{.input = staged_.data(),
                       .output = output + channel,
                       .pixels = rows_,
                       .input_offsets = input_offsets_.data(),
                       .output_offsets = output_offsets_.data(),
                       .run_offsets = run_offsets_.data(),
                       .runs = blocks_,
                       .run_length = round_up(block_, kernel_.depth),
                       .channels = count,
                       .block_starts = starts_.data() + channel * blocks_,
                       .block_scales = scales_.data() + channel * blocks_};
    weights_.describe(0, channel / vector_.lanes, job);
    job.bias = nullptr;
    vector_.gemm_blockwise(job);
    for (size_t row = 0; row < rows_; ++row) {
      float* const sums = output + row * channels_ + channel;
      vector_.rescale_sums({.sums = sums,
                            .unit_sums = &unit_sums_[channel],
                            .bias = &bias_[channel],
                            .output = sums,
                            .channels = count,
                            .zero_point = codings_[row].zero_point,
                            .late_scale = codings_[row].scale,
                            .clamp = clamp_});
    }
  }

  const ConvolutionKernels& vector_;
  Microkernel kernel_;
  size_t rows_;
  size_t depth_;
  size_t channels_;
  size_t block_;
  size_t blocks_;
  Clamp clamp_;
  PackedWeights weights_;
  AlignedVector<int32_t> starts_;
  AlignedVector<float> scales_;
  AlignedVector<float> unit_sums_;
  AlignedVector<float> bias_;
  std::vector<size_t> run_offsets_;
  std::vector<size_t> input_offsets_;
  std::vector<size_t> output_offsets_;
  mutable AlignedVector<int8_t> bytes_;
  mutable AlignedBuffer staged_;
  mutable std::vector<DynamicQuantization> codings_;
};

}  // namespace

std::unique_ptr<Convolution> make_blockwise_convolution(const ConvolutionSpec& spec, size_t block, std::span<const float> scales, const ConvolutionKernels& vector) {
  return std::make_unique<BlockwiseConvolution>(spec, block, scales, vector);
}

}  // namespace opfit::kernels
