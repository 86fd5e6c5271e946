// Bilinear resizing. The two input rows are weighted once for each output row; a pixel is then a few whole vectors,
// and the next pixel overwrites the surplus lanes.
#include "kernels/cpu/vector/types.hpp"
#include "kernels/movement/vector/entries.hpp"

namespace opfit::kernels::OPFIT_ISA {
namespace {

static_assert(lanes <= resize_slack);

// The operations and their order are the scalar kernel's, so the results are too.
template <class T>
struct FloatBlend {
  float* top;
  float* bottom;

  explicit FloatBlend(const ResizeJob& job) {
    const size_t count = job.input_columns * job.channels;
    top = static_cast<float*>(job.scratch);
    bottom = top + count + resize_slack;
    weigh(static_cast<const T*>(job.top), 1 - job.down, count, top);
    weigh(static_cast<const T*>(job.bottom), job.down, count, bottom);
  }

  static void weigh(const T* from, float share, size_t count, float* __restrict to) {
    for (size_t i = 0; i < count; ++i) to[i] = from[i] * share;
    store(to + count, F32{});  // Leftovers could be subnormal, which is slow.
  }

  OPFIT_INLINE auto operator()(size_t first, size_t second, float right) const {
    const float left = 1 - right;
    const F32 value = load<F32>(top + first) * left + load<F32>(bottom + first) * left +
                      load<F32>(top + second) * right + load<F32>(bottom + second) * right;
    if constexpr (sizeof(T) == 1) {
      return __builtin_convertvector(value + 0.5F, I32);
    } else {
      return value;
    }
  }
};

struct FixedBlend {
  static constexpr int32_t one = 1 << resize_fraction_bits;
  int32_t* row;

  explicit FixedBlend(const ResizeJob& job) : row(static_cast<int32_t*>(job.scratch)) {
    const auto *top = static_cast<const int8_t*>(job.top), *bottom = static_cast<const int8_t*>(job.bottom);
    const auto down = static_cast<int16_t>(job.down * one), up = static_cast<int16_t>(one - down);
    const size_t count = job.input_columns * job.channels;
    for (size_t i = 0; i < count; ++i) row[i] = top[i] * up + bottom[i] * down;
  }

  // Halves round away from zero.
  OPFIT_INLINE I32 operator()(size_t first, size_t second, float right) const {
    const I32 a = load<I32>(row + first), b = load<I32>(row + second);
    const I32 value = a * one + (b - a) * static_cast<int32_t>(right * one);
    return (value + one * one / 2 + (value >> 31)) >> (2 * resize_fraction_bits);
  }
};

// May write up to a vector past the last pixel.
template <class Blend, class Result>
void blend_pixels(const Blend blend, const ResizeSource* sources, size_t pixels, size_t channels, Result* results) {
  for (size_t pixel = 0; pixel < pixels; ++pixel, results += channels) {
    const auto [lower, upper, fraction] = sources[pixel];
    for (size_t i = 0; i < channels; i += lanes)
      store(results + i, blend(lower * channels + i, upper * channels + i, fraction));
  }
}

void* resize_results(const ResizeJob& job) {
  return static_cast<float*>(job.scratch) + 2 * (job.input_columns * job.channels + resize_slack);
}

void resize_floats(const ResizeJob& job) {
  const FloatBlend<float> blend(job);
  const size_t channels = job.channels, excess = (lanes - channels % lanes) % lanes;
  const size_t buffered = min(job.columns, (excess + channels - 1) / channels), direct = job.columns - buffered;
  auto *output = static_cast<float*>(job.output), *buffer = static_cast<float*>(resize_results(job));
  blend_pixels(blend, job.sources, direct, channels, output);
  blend_pixels(blend, job.sources + direct, buffered, channels, buffer);
  __builtin_memcpy(output + direct * channels, buffer, buffered * channels * sizeof(float));
}

template <class Blend>
void resize_bytes(const ResizeJob& job) {
  const Blend blend(job);
  const size_t channels = job.channels, batch = resize_batch / channels + 1;
  auto* buffer = static_cast<int32_t*>(resize_results(job));
  for (size_t first = 0; first < job.columns; first += batch) {
    const size_t pixels = min(batch, job.columns - first);
    blend_pixels(blend, job.sources + first, pixels, channels, buffer);
    uint8_t* __restrict output = static_cast<uint8_t*>(job.output) + first * channels;
    for (size_t i = 0; i < pixels * channels; ++i) output[i] = static_cast<uint8_t>(buffer[i]);
  }
}

}  // namespace

void resize_bilinear(const ResizeJob& job) {
  if (job.element == Element::float32) return resize_floats(job);
  if (job.element == Element::uint8) return resize_bytes<FloatBlend<uint8_t>>(job);
  resize_bytes<FixedBlend>(job);
}

}  // namespace opfit::kernels::OPFIT_ISA
