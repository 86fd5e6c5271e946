#include <algorithm>
#include <limits>

#include "ops/activation.hpp"
#include "ops/definition.hpp"
#include "ops/window.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

Shapes infer_max_pool_with_argmax(const Call& call) {
  require_dtype(call.out(0), call.in().dtype(), "the first output");
  const DType indices = call.out(1).dtype();
  require(indices == INT32 || indices == INT64, "the indices are ", indices, ", expected int32 or int64");
  const Shape& input = call.in().shape();
  const Window window = Window::of_pool(input, call.options());
  return Shapes(2, window.output_shape(input[0], input[3]));
}

// The position in `image` of the first maximum, in row-major order, of channel `c` in window (`y`, `x`).
template <class T>
Dim first_maximum(const T* image, const Window& window, Dim channels, Dim y, Dim x, Dim c) {
  const Dim top = window.rows.start(y);
  const Dim left = window.columns.start(x);
  const Dim bottom = std::min(top + window.rows.size, window.rows.input);
  const Dim right = std::min(left + window.columns.size, window.columns.input);
  Dim best = -1;
  for (Dim row = std::max<Dim>(top, 0); row < bottom; ++row)
    for (Dim column = std::max<Dim>(left, 0); column < right; ++column) {
      const Dim position = (row * window.columns.input + column) * channels + c;
      if (best < 0 || image[position] > image[best]) best = position;
    }
  return best;
}

Step prepare_max_pool_with_argmax(const Call& call, Planner& planner) {
  const Shape& input = call.in().shape();
  const Window window = Window::of_pool(input, call.options());
  planner.add_work(static_cast<double>(call.out().size()) * window.covered_cells());
  const bool counts_batch = call.options()[opt::include_batch_in_index];
  return dispatch<float, int8_t, uint8_t>(call.in().dtype(), [&]<class T>(T) -> Step {
    return [=, &call, image_size = input.elements(1, 4)] {
      size_t done = 0;
      for (Dim b = 0; b < input[0]; ++b) {
        const T* image = call.in().data<T>() + b * image_size;
        for (Dim y = 0; y < window.rows.output; ++y)
          for (Dim x = 0; x < window.columns.output; ++x)
            for (Dim c = 0; c < input[3]; ++c, ++done) {
              const Dim best = first_maximum(image, window, input[3], y, x, c);
              call.out(0).data<T>()[done] = image[best];
              store_integer(call.out(1).dtype(), call.out(1).bytes, done, best + (counts_batch ? b * image_size : 0));
            }
      }
    };
  });
}

Shapes infer_window_argmax_pool(const Call& call) {
  require_dtype(call.in(), FLOAT32, "the input");
  require_dtype(call.out(0), FLOAT32, "the first output");
  require_dtype(call.out(1), FLOAT32, "the second output");
  const Shape& input = call.in().shape();
  const Window window = Window::of_pool(input, call.options());
  return Shapes(2, window.output_shape(input[0], input[3]));
}

// For each channel of window (`y`, `x`): its maximum, and the number of the first cell that holds it, plus 0.1. Padding
// is numbered too. If nothing exceeds the lowest float, cell 0 counts as holding that.
void find_window_maxima(const float* image, const Window& window, Dim channels, Dim y, Dim x, float* maxima,
                        float* cells) {
  constexpr float fraction = 0.1F;
  const Dim top = window.rows.start(y);
  const Dim left = window.columns.start(x);
  const Dim bottom = std::min(top + window.rows.size, window.rows.input);
  const Dim right = std::min(left + window.columns.size, window.columns.input);
  std::fill_n(maxima, channels, std::numeric_limits<float>::lowest());
  std::fill_n(cells, channels, fraction);
  for (Dim row = std::max<Dim>(top, 0); row < bottom; ++row)
    for (Dim column = std::max<Dim>(left, 0); column < right; ++column) {
      const float* pixel = image + (row * window.columns.input + column) * channels;
      const float cell = static_cast<float>((row - top) * window.columns.size + column - left) + fraction;
      for (Dim c = 0; c < channels; ++c) {
        cells[c] = pixel[c] > maxima[c] ? cell : cells[c];
        maxima[c] = std::max(maxima[c], pixel[c]);
      }
    }
}

Step prepare_window_argmax_pool(const Call& call, Planner& planner) {
  const Shape& input = call.in().shape();
  const Window window = Window::of_pool(input, call.options());
  planner.add_work(static_cast<double>(call.out().size()) * window.covered_cells());
  const Bounds<float> bounds = float_bounds(call.options()[opt::fused_activation_function]);
  return [=, &call, image_size = input.elements(1, 4), channels = input[3]] {
    float* maxima = call.out(0).data<float>();
    float* cells = call.out(1).data<float>();
    for (Dim b = 0; b < input[0]; ++b)
      for (Dim y = 0; y < window.rows.output; ++y)
        for (Dim x = 0; x < window.columns.output; ++x, maxima += channels, cells += channels) {
          find_window_maxima(call.in().data<float>() + b * image_size, window, channels, y, x, maxima, cells);
          for (float& maximum : std::span(maxima, channels)) maximum = bounds.clamp(maximum);
        }
  };
}

}  // namespace

// TensorFlow's operator, computed from its definition so that it is an independent check on its lowering.
Definition max_pool_with_argmax() {
  return {.custom_kind = "MaxPoolWithArgmax",
          .outputs = 2,
          .types = {FLOAT32, INT8, UINT8},
          .infer = infer_max_pool_with_argmax,
          .axes = {pool_axes},
          .quantization = {Role::keeps},
          .prepare = prepare_max_pool_with_argmax};
}

// MediaPipe's operator, whose indices are floats relative to each window.
Definition max_pooling_with_argmax_2d() {
  return {.custom_kind = "MaxPoolingWithArgmax2D",
          .outputs = 2,
          .types = {FLOAT32},
          .infer = infer_window_argmax_pool,
          .axes = {pool_axes},
          .prepare = prepare_window_argmax_pool};
}

}  // namespace opfit::ops
