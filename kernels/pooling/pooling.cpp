#include "kernels/pooling/pooling.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

namespace opfit::kernels {
namespace {

struct InputRange {
  size_t first;
  size_t count;
};

InputRange covered_by(const WindowAxis& axis, int64_t position) {
  const int64_t start = axis.source(position, 0), first = std::max<int64_t>(start, 0);
  return {static_cast<size_t>(first), static_cast<size_t>(std::min(start + axis.size, axis.input) - first)};
}

template <class T>
T pool_one_window(Pooling kind, const PoolingJob& job, const T* corner, size_t columns) {
  T largest = std::numeric_limits<T>::lowest();
  std::conditional_t<std::is_integral_v<T>, int64_t, float> sum = 0;
  for (size_t y = 0; y < job.rows; ++y) {
    for (size_t x = 0; x < columns; ++x) {
      const T value = corner[(y * job.x.input + x) * job.channels];
      largest = std::max(largest, value);
      sum += kind == Pooling::l2 ? value * value : value;
    }
  }
  if (kind == Pooling::max) return largest;
  const auto count = static_cast<decltype(sum)>(job.rows * columns);
  if constexpr (std::is_integral_v<T>) sum += sum > 0 ? count / 2 : -count / 2;
  if (kind == Pooling::l2) return static_cast<T>(std::sqrt(sum / count));
  return static_cast<T>(sum / count);
}

template <class T>
void pool_row_of(Pooling kind, const PoolingJob& job) {
  T* result = static_cast<T*>(job.output);
  for (size_t column = 0; column < job.columns; ++column) {
    const auto [first, count] = covered_by(job.x, column);
    for (size_t channel = 0; channel < job.channels; ++channel) {
      const T value =
          pool_one_window(kind, job, static_cast<const T*>(job.input) + first * job.channels + channel, count);
      *result++ = std::min(std::max(value, static_cast<T>(job.clamp.min)), static_cast<T>(job.clamp.max));
    }
  }
}

void pool_row(Pooling kind, const PoolingKernels* vector, const PoolingJob& job) {
  constexpr size_t max_taps_in_32_bits = INT32_MAX / 256;
  if (job.element == Element::int16) return pool_row_of<int16_t>(kind, job);
  if (kind == Pooling::l2) return pool_row_of<float>(kind, job);
  if (vector && kind == Pooling::max) return vector->max_pool(job);
  if (vector && job.rows * std::min(job.x.size, job.x.input) <= max_taps_in_32_bits) return vector->average_pool(job);
  if (job.element == Element::float32) return pool_row_of<float>(kind, job);
  if (job.element == Element::int8) return pool_row_of<int8_t>(kind, job);
  pool_row_of<uint8_t>(kind, job);
}

}  // namespace

void pool_windows(const PoolingSpec& spec, const PoolingKernels* vector, const void* input, void* output,
                  ThreadPool& pool) {
  const WindowAxis &y = spec.window.y, &x = spec.window.x;
  const size_t height = y.output(), width = x.output(), pixel_bytes = spec.channels * size_of(spec.element);
  if (width == 0 || pixel_bytes == 0) return;
  const size_t taps = std::min(y.size, y.input) * std::min(x.size, x.input);
  pool.run_ranges(
      spec.window.batch * height, width * taps * divide_up(pixel_bytes, 32), [&](size_t begin, size_t end, int) {
        for (size_t row = begin; row < end; ++row) {
          const auto [first, count] = covered_by(y, row % height);
          pool_row(
              spec.kind, vector,
              {.element = spec.element,
               .input = static_cast<const std::byte*>(input) + (row / height * y.input + first) * x.input * pixel_bytes,
               .rows = count,
               .x = x,
               .channels = spec.channels,
               .output = static_cast<std::byte*>(output) + row * width * pixel_bytes,
               .columns = width,
               .clamp = spec.clamp});
        }
      });
}

}  // namespace opfit::kernels
