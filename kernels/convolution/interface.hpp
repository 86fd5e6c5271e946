// What a convolution computes, and the interface of every kernel that computes one.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "kernels/convolution/vector_kernels.hpp"
#include "kernels/convolution/window.hpp"
#include "kernels/cpu/thread_pool.hpp"
#include "kernels/quantization/fixed_point.hpp"

namespace opfit::kernels {

enum class WeightOrder : uint8_t {
  outputs_first,  // [output channel][y][x][input channel in the group]: CONV_2D and FULLY_CONNECTED.
  outputs_last,   // [y][x][input channel in the group][output channel]: DEPTHWISE_CONV_2D and a matrix product.
};

// The zero points of the 8-bit operands, and how 32-bit sums are rescaled to 8 bits. Zero points are values of the
// element type.
struct Requantization {
  int32_t input_zero_point = 0;
  int32_t weight_zero_point = 0;
  int32_t output_zero_point = 0;
  std::vector<double> scales;  // One, or one for each output channel. Finite and not negative.
  Rounding rounding = Rounding::away_from_zero;
  bool in_floating_point = false;  // round(sum * scale) in doubles, whatever `rounding` says.

  double scale(size_t channel) const { return scales[scales.size() == 1 ? 0 : channel]; }
};

// Strides, in elements.
struct Pitches {
  size_t image;
  size_t row;
  size_t pixel;

  size_t offset(size_t image_index, size_t y, size_t x) const { return image_index * image + y * row + x * pixel; }
};

struct Panels;

// A depthwise convolution has as many groups as input channels. A matrix product has the default window, with a batch
// of its rows.
struct ConvolutionSpec {
  Element element = Element::float32;  // Of input, weights and output; not int16. The bias has 32 bits.
  Window window;
  size_t input_channels = 1;  // `groups` divides both counts, and none of the three is 0.
  size_t output_channels = 1;
  size_t groups = 1;
  WeightOrder order = WeightOrder::outputs_first;
  Clamp clamp{};
  Requantization requantization;  // Unused for float32.
  bool raw_sums = false;          // For 8 bits: the output is int32, neither scaled nor clamped.
  // For constant float weights: whether Winograd's inner product may be used. Its errors go with the size of a pixel's
  // whole window, not with the products in one sum.
  bool allows_inner_products = false;
  std::optional<Pitches> scattered;  // Strides of an output that is not dense.
  // If not null: where matrix products that differ only in their rows keep one packed copy of their weights.
  std::shared_ptr<Panels>* shared_panels = nullptr;

  bool requantizes() const { return element != Element::float32 && !raw_sums; }
  size_t result_size() const { return requantizes() ? 1 : 4; }
  Pitches output_pitches() const {
    const size_t row = window.x.output() * output_channels;
    return scattered.value_or(Pitches{window.y.output() * row, row, output_channels});
  }

  size_t group_inputs() const { return input_channels / groups; }
  size_t group_outputs() const { return output_channels / groups; }
  size_t depth() const { return window.taps() * group_inputs(); }  // The products in one sum.
  size_t weight_pitch() const { return order == WeightOrder::outputs_first ? depth() : output_channels; }
  size_t weight_index(size_t channel, size_t product) const {
    return order == WeightOrder::outputs_first ? channel * depth() + product : product * output_channels + channel;
  }
};

// Elementwise work on `count` results from `first` on. Threads call it side by side, and it must not throw.
struct Epilogue {
  size_t results = 0;
  std::function<void(size_t first, size_t count)> run;

  void run_on_all(ThreadPool& pool) const {
    pool.run_ranges(results, 1, [&](size_t begin, size_t end, int) { run(begin, end - begin); });
  }
};

// 8-bit results are the same on every instruction set; sums wrap at 32 bits. Float results differ in rounding only.
// Neither depends on the number of threads. Buffers need natural alignment, and nothing outside them is touched.
class Convolution {
 public:
  virtual ~Convolution() = default;

  // Packs a copy of the weights. Call it before the first run and whenever they change. `bias` may be null. Allocates
  // nothing, except in Winograd's float kernels, which are for constant weights.
  virtual void set_weights(const void* weights, const void* bias) = 0;

  // Allocates nothing once the pool has reserved `scratch_bytes()`.
  virtual void run(const void* input, void* output, ThreadPool& pool) const = 0;
  // The same, followed by the epilogue. Where it can, a kernel gives it each block of results while that is in cache.
  virtual void run_with(const void* input, void* output, ThreadPool& pool, const Epilogue& epilogue) const {
    run(input, output, pool);
    epilogue.run_on_all(pool);
  }
  virtual size_t scratch_bytes() const = 0;

  // The chosen kernel's name, for profiles.
  virtual std::string_view name() const = 0;
};

}  // namespace opfit::kernels
