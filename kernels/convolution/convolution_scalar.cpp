// The definition of convolution, which every vector kernel is tested against.
#include "kernels/convolution/convolution_scalar.hpp"

#include <algorithm>
#include <cmath>
#include <type_traits>

namespace opfit::kernels {
namespace {

template <class T>
class ScalarConvolution final : public Convolution {
  static constexpr bool is_float = std::is_same_v<T, float>;
  using Sum = std::conditional_t<is_float, float, uint32_t>;  // Unsigned, to wrap.

 public:
  explicit ScalarConvolution(const ConvolutionSpec& spec)
      : spec_(spec), weights_(spec.output_channels * spec.depth()), bias_(spec.output_channels) {
    for (size_t channel = 0; spec.requantizes() && channel < spec.output_channels; ++channel) {
      multipliers_.push_back(Multiplier::of(spec.requantization.scale(channel)));
    }
  }

  void set_weights(const void* weights, const void* bias) override {
    const size_t depth = spec_.depth();
    for (size_t channel = 0; channel < spec_.output_channels; ++channel) {
      bias_[channel] = bias ? static_cast<const Sum*>(bias)[channel] : 0;
      for (size_t i = 0; i < depth; ++i) {
        weights_[channel * depth + i] = static_cast<const T*>(weights)[spec_.weight_index(channel, i)];
      }
    }
  }

  void run(const void* input, void* output, ThreadPool& pool) const override {
    const Window& window = spec_.window;
    const size_t height = window.y.output(), width = window.x.output();
    const size_t image_size = window.y.input * window.x.input * spec_.input_channels;
    const Pitches pitches = spec_.output_pitches();
    pool.run_ranges(window.output_pixels(), weights_.size(), [&](size_t begin, size_t end, int) {
      for (size_t pixel = begin; pixel < end; ++pixel) {
        const size_t image = pixel / width / height, row = pixel / width % height, column = pixel % width;
        const size_t first = pitches.offset(image, row, column);
        for (size_t channel = 0; channel < spec_.output_channels; ++channel) {
          const Sum total = sum(static_cast<const T*>(input) + image * image_size, row, column, channel);
          if (spec_.raw_sums) {
            static_cast<Sum*>(output)[first + channel] = total;
          } else {
            static_cast<T*>(output)[first + channel] = finish(total, channel);
          }
        }
      }
    });
  }

  std::string_view name() const override { return "loops"; }

  size_t scratch_bytes() const override { return 0; }

 private:
  Sum sum(const T* image, int64_t row, int64_t column, size_t channel) const {
    const auto& [batch, y, x] = spec_.window;
    const size_t inputs = spec_.group_inputs(), first_input = channel / spec_.group_outputs() * inputs;
    Sum total = 0;
    for (int64_t tap_y = 0; tap_y < y.size; ++tap_y) {
      for (int64_t tap_x = 0; tap_x < x.size; ++tap_x) {
        const int64_t from_y = y.source(row, tap_y), from_x = x.source(column, tap_x);
        if (!y.holds(from_y) || !x.holds(from_x)) continue;
        const T* values = image + (from_y * x.input + from_x) * spec_.input_channels + first_input;
        const T* weights = &weights_[((channel * y.size + tap_y) * x.size + tap_x) * inputs];
        for (size_t i = 0; i < inputs; ++i) total += product(values[i], weights[i]);
      }
    }
    return total + bias_[channel];
  }

  Sum product(T value, T weight) const {
    if constexpr (is_float) {
      return value * weight;
    } else {
      return (value - spec_.requantization.input_zero_point) * (weight - spec_.requantization.weight_zero_point);
    }
  }

  T finish(Sum total, size_t channel) const {
    if constexpr (is_float) {
      return std::min(std::max(total, spec_.clamp.min), spec_.clamp.max);
    } else {
      const Requantization& q = spec_.requantization;
      const auto value = static_cast<int32_t>(total);
      const double scaled = q.in_floating_point ? std::round(value * q.scale(channel))
                                                : rescale(value, multipliers_[channel], q.rounding);
      return static_cast<T>(std::clamp<double>(scaled + q.output_zero_point, spec_.clamp.min, spec_.clamp.max));
    }
  }

  ConvolutionSpec spec_;
  std::vector<T> weights_;
  std::vector<Sum> bias_;
  std::vector<Multiplier> multipliers_;
};

}  // namespace

std::unique_ptr<Convolution> make_scalar_convolution(const ConvolutionSpec& spec) {
  if (spec.element == Element::float32) return std::make_unique<ScalarConvolution<float>>(spec);
  if (spec.element == Element::int8) return std::make_unique<ScalarConvolution<int8_t>>(spec);
  return std::make_unique<ScalarConvolution<uint8_t>>(spec);
}

}  // namespace opfit::kernels
