// Four rows of input are interleaved into a plane, so that one dot product takes a column of the window. A 3 x 3 window
// leaves a row to spare, which lets the plane serve two rows of output.
#include "kernels/convolution/dot_depthwise.hpp"

#include <algorithm>
#include <cstring>

#include "kernels/convolution/requantization.hpp"

namespace opfit::kernels {
namespace {

// Weights less their zero point may not fit int8, so the negated zero point is a filter of its own.
int32_t second_filter_weight(const ConvolutionSpec& spec) {
  return signed_offset(spec.element) - spec.requantization.weight_zero_point;
}

class DotDepthwise final : public Convolution {
 public:
  DotDepthwise(const ConvolutionSpec& spec, const ConvolutionKernels& vector)
      : spec_(spec),
        y_(spec.window.y),
        x_(spec.window.x),
        vector_(vector),
        channels_(spec.groups),
        slots_(round_up(channels_ + dot_rows * vector.lanes, vector.lanes)),
        rows_at_once_(y_.stride == 1 ? 2 : 1),
        planes_(divide_up(y_.size + rows_at_once_ - 1, dot_rows)),
        plane_pitch_(round_up((x_.before + x_.input + std::max<int64_t>(x_.after, 0)) * channels_, vector.lanes)),
        filters_(second_filter_weight(spec) != 0 ? 2 : 1),
        flip_((spec.element == Element::int8) == (vector.gemm_bytes.input == Operand::int8) ? 0 : 0x80),
        padding_(x_.input * channels_, static_cast<uint8_t>(spec.requantization.input_zero_point)),
        weights_(filters_ * planes_ * x_.size * 2 * slots_ * dot_rows),
        bias_(slots_),
        requantization_(spec, slots_) {
    for (size_t run = 0; run < filters_ * planes_ * x_.size; ++run)
      run_offsets_.push_back(run / x_.size % planes_ * plane_pitch_ + run % x_.size * x_.dilation * channels_);
    for (int64_t row = 0; row < y_.output(); ++row)
      if (row / y_.dilation % rows_at_once_ == 0) first_rows_.push_back(row);
    cut_row_into_stretches();
    for (size_t slot = 0; slot < slots_ && !spec.raw_sums; ++slot)
      requantization_.set(slot, spec.requantization.scale(slot % channels_));
  }

  void set_weights(const void* weights, const void* bias) override {
    const int32_t second = second_filter_weight(spec_);
    const int32_t staged_zero =
        vector_.gemm_bytes.input == Operand::int8 ? static_cast<int8_t>(staged_padding()) : staged_padding();
    for (size_t slot = 0; slot < slots_; ++slot) {
      const size_t channel = slot % channels_;
      int64_t folded = bias ? static_cast<const int32_t*>(bias)[channel] : 0;
      for (int64_t y = 0; y < y_.size; ++y) {
        for (int64_t x = 0; x < x_.size; ++x) {
          const uint8_t stored = static_cast<const uint8_t*>(weights)[spec_.weight_index(channel, y * x_.size + x)];
          const auto weight = static_cast<int8_t>(stored - signed_offset(spec_.element));
          place(0, y, x, slot, weight);
          if (second != 0) place(1, y, x, slot, static_cast<int8_t>(second));
          folded -= int64_t{staged_zero} * (weight + second);
        }
      }
      bias_[slot] = static_cast<int32_t>(folded);
    }
  }

  std::string_view name() const override { return "depthwise"; }

  size_t scratch_bytes() const override { return planes_ * plane_pitch_ * dot_rows; }

  void run(const void* input, void* output, ThreadPool& pool) const override {
    pool.reserve_scratch(scratch_bytes());
    const size_t cost = stretches_.size() * dot_rows * rows_at_once_ * (run_offsets_.size() + 8);
    pool.run_ranges(spec_.window.batch * first_rows_.size(), cost, [&](size_t begin, size_t end, int thread) {
      auto* const planes = static_cast<int32_t*>(pool.scratch(thread));
      pad_sides(planes);
      DotDepthwiseJob job{.layer = {.input = planes,
                                    .run_offsets = run_offsets_.data(),
                                    .runs = run_offsets_.size(),
                                    .channels = slots_,
                                    .panels = weights_.data(),
                                    .panel_pitch = slots_,
                                    .bias = bias_.data()},
                          .stretches = stretches_.data(),
                          .count = stretches_.size()};
      requantization_.describe(0, job.layer);
      const Pitches pitches = spec_.output_pitches();
      const int64_t height = y_.output();
      for (size_t i = begin; i < end; ++i) {
        const size_t image = i / first_rows_.size();
        const int64_t row = first_rows_[i % first_rows_.size()];
        stage(static_cast<const uint8_t*>(input) + image * y_.input * padding_.size(), row, planes);
        job.layer.output = static_cast<std::byte*>(output) + pitches.offset(image, row, 0) * spec_.result_size();
        job.second_row = rows_at_once_ == 2 && row + y_.dilation < height ? y_.dilation * pitches.row : 0;
        vector_.dot_depthwise(job);
      }
    });
  }

 private:
  uint8_t staged_padding() const { return padding_[0] ^ flip_; }

  // The last stretch overlaps the one before.
  void cut_row_into_stretches() {
    const size_t width = dot_rows * vector_.lanes, length = x_.output() * channels_;
    for (size_t next = 0; next < length; next += width) {
      const size_t first = std::min(next, length - width);
      DotStretch& stretch = stretches_.emplace_back(DotStretch{first % channels_, first - first % channels_});
      for (size_t i = 0, at = first; i < dot_rows; ++i, at += vector_.lanes)
        stretch.inputs[i] = at / channels_ * x_.stride * channels_ + at % channels_;
    }
  }

  void place(size_t filter, size_t y, size_t x, size_t slot, int8_t weight) {
    for (size_t row = 0; row < rows_at_once_; ++row) {
      const size_t run = (filter * planes_ + (y + row) / dot_rows) * x_.size + x;
      weights_[((run * 2 + row) * slots_ + slot) * dot_rows + (y + row) % dot_rows] = weight;
    }
  }

  void pad_sides(int32_t* planes) const {
    const size_t left = x_.before * channels_, right = left + padding_.size();
    for (size_t i = 0; i < planes_; ++i, planes += plane_pitch_) {
      std::memset(planes, staged_padding(), left * dot_rows);
      std::memset(planes + right, staged_padding(), (plane_pitch_ - right) * dot_rows);
    }
  }

  void stage(const uint8_t* image, int64_t row, int32_t* planes) const {
    for (size_t plane = 0; plane < planes_; ++plane) {
      InterleaveJob job{
          .length = padding_.size(), .flip = flip_, .to = planes + plane * plane_pitch_ + x_.before * channels_};
      for (size_t i = 0; i < dot_rows; ++i) {
        const int64_t source = y_.source(row, static_cast<int64_t>(plane * dot_rows + i));
        job.rows[i] = y_.holds(source) ? image + source * job.length : padding_.data();
      }
      vector_.interleave(job);
    }
  }

  ConvolutionSpec spec_;
  WindowAxis y_;
  WindowAxis x_;
  const ConvolutionKernels& vector_;
  size_t channels_;
  size_t slots_;
  size_t rows_at_once_;  // They lie a dilation apart.
  size_t planes_;
  size_t plane_pitch_;
  size_t filters_;
  uint8_t flip_;
  std::vector<uint8_t> padding_;  // A row of input.
  std::vector<size_t> run_offsets_;
  std::vector<int64_t> first_rows_;
  std::vector<DotStretch> stretches_;
  AlignedVector<int8_t> weights_;
  AlignedVector<int32_t> bias_;
  RequantizationTable requantization_;
};

}  // namespace

std::unique_ptr<Convolution> make_dot_depthwise(const ConvolutionSpec& spec, const ConvolutionKernels& vector) {
  const WindowAxis& x = spec.window.x;
  const bool is_depthwise = spec.groups > 1 && spec.group_inputs() == 1 && spec.group_outputs() == 1;
  if (!vector.dot_depthwise || spec.element == Element::float32 || spec.scattered || !is_depthwise) return nullptr;
  // With a stride, a vector of sums must lie within one pixel.
  const bool stride_suits = x.stride == 1 || (x.stride == 2 && spec.groups % vector.lanes == 0);
  const bool fills_a_vector = std::min(x.input, x.output()) * spec.groups >= dot_rows * vector.lanes;
  const bool padding_is_modest = x.before >= 0 && x.before + std::max<int64_t>(x.after, 0) <= 2 * x.input;
  if (!stride_suits || !fills_a_vector || !padding_is_modest || second_filter_weight(spec) > INT8_MAX) return nullptr;
  return std::make_unique<DotDepthwise>(spec, vector);
}

}  // namespace opfit::kernels
