// Each phase of the stride is an ordinary convolution, whose outputs interleave with those of the other phases.
#include "kernels/convolution/transposed_convolution.hpp"

#include <algorithm>
#include <cstring>

namespace opfit::kernels {
namespace {

// The outputs from `first` on, a stride apart.
struct PhaseAxis {
  PhaseAxis(const TransposedAxis& axis, int64_t first) : stride(axis.stride) {
    const int64_t lowest_tap = (first + axis.before) % stride, outputs = (axis.output - first + stride - 1) / stride;
    taps = (axis.size - lowest_tap + stride - 1) / stride;
    highest_tap = lowest_tap + (taps - 1) * stride;
    // A stride wider than the filter leaves phases with only the bias. Their window lies wholly in the padding.
    window = {.input = axis.input, .size = std::max<int64_t>(taps, 1)};
    window.before = taps == 0 ? outputs : taps - 1 - (first + axis.before) / stride;
    window.after = outputs - 1 + window.size - window.before - axis.input;
  }

  int64_t filter_tap(int64_t window_tap) const { return highest_tap - window_tap * stride; }

  int64_t stride;
  int64_t taps;
  int64_t highest_tap;
  WindowAxis window;
};

// Phases along a row that read the same inputs run as one, with their channels side by side: few channels then fill
// more of a vector, and the input is read once.
int64_t phases_run_together(const TransposedAxis& x) {
  return x.size % x.stride == 0 && x.before % x.stride == 0 && x.output % x.stride == 0 ? x.stride : 1;
}

class TransposedConvolution final : public Convolution {
 public:
  TransposedConvolution(ConvolutionSpec spec, const TransposedWindow& window, const ConvolutionKernels* vector)
      : window_(window),
        together_(phases_run_together(window.x)),
        channels_(spec.output_channels),
        tap_bytes_(spec.input_channels * size_of(spec.element)),
        biases_(together_ * channels_) {
    const size_t row = window.x.output * channels_;
    const Pitches whole{window.y.output * row, row, channels_};
    spec.scattered = {whole.image, whole.row * window.y.phases(), whole.pixel * window.x.phases()};
    spec.output_channels *= together_;
    if (std::vector<double>& scales = spec.requantization.scales; scales.size() > 1) {
      scales.resize(spec.output_channels);
      for (size_t i = channels_; i < scales.size(); ++i) scales[i] = scales[i - channels_];
    }
    size_t max_taps = 0;
    for (int64_t first_y = 0; first_y < window.y.phases(); ++first_y) {
      for (int64_t first_x = 0; first_x < window.x.phases(); first_x += together_) {
        const PhaseAxis y(window.y, first_y), x(window.x, first_x);
        spec.window = {window.batch, y.window, x.window};
        phases_.push_back(
            {y, x, whole.offset(0, first_y, first_x) * spec.result_size(), make_convolution(spec, vector)});
        max_taps = std::max(max_taps, spec.window.taps());
        scratch_bytes_ = std::max(scratch_bytes_, phases_.back().kernel->scratch_bytes());
      }
    }
    gathered_.resize(spec.output_channels * max_taps * tap_bytes_);
  }

  void set_weights(const void* weights, const void* bias) override {
    for (size_t i = 0; bias && i < biases_.size(); i += channels_)
      std::memcpy(&biases_[i], bias, channels_ * sizeof biases_[0]);
    for (const Phase& phase : phases_) {
      if (phase.y.taps == 0 || phase.x.taps == 0) std::ranges::fill(gathered_, std::byte{0});
      std::byte* to = gathered_.data();
      for (size_t channel = 0; channel < together_ * channels_; ++channel) {
        for (int64_t y = 0; y < phase.y.taps; ++y) {
          const size_t row =
              (channel % channels_ * window_.y.size + phase.y.filter_tap(y)) * window_.x.size + channel / channels_;
          for (int64_t x = 0; x < phase.x.taps; ++x, to += tap_bytes_) {
            std::memcpy(to, static_cast<const std::byte*>(weights) + (row + phase.x.filter_tap(x)) * tap_bytes_,
                        tap_bytes_);
          }
        }
      }
      phase.kernel->set_weights(gathered_.data(), bias ? biases_.data() : nullptr);
    }
  }

  void run(const void* input, void* output, ThreadPool& pool) const override {
    for (const Phase& phase : phases_)
      phase.kernel->run(input, static_cast<std::byte*>(output) + phase.first_byte, pool);
  }

  size_t scratch_bytes() const override { return scratch_bytes_; }

  std::string_view name() const override { return phases_.front().kernel->name(); }

 private:
  struct Phase {
    PhaseAxis y;
    PhaseAxis x;
    size_t first_byte;
    std::unique_ptr<Convolution> kernel;
  };

  TransposedWindow window_;
  int64_t together_;
  size_t channels_;
  size_t tap_bytes_;
  std::vector<uint32_t> biases_;  // Once for each phase that runs together; floats or integers.
  size_t scratch_bytes_ = 0;
  std::vector<Phase> phases_;
  std::vector<std::byte> gathered_;  // One phase's weights.
};

}  // namespace

std::unique_ptr<Convolution> make_transposed_convolution(const ConvolutionSpec& spec, const TransposedWindow& window,
                                                         const ConvolutionKernels* vector) {
  return std::make_unique<TransposedConvolution>(spec, window, vector);
}

}  // namespace opfit::kernels
