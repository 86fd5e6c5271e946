#include "kernels/movement/resize.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>

namespace opfit::kernels {
namespace {

constexpr int64_t fixed_one = 1 << resize_fraction_bits;

ResizeSource source_of(const ResizeSpec& spec, ResizeSpec::Axis axis, int64_t index) {
  const int64_t corner = spec.align_corners && axis.output > 1 ? 1 : 0;
  const int64_t from = axis.input - corner, to = axis.output - corner;
  const auto inside = [&](auto position) {
    return static_cast<size_t>(std::clamp<int64_t>(static_cast<int64_t>(position), 0, axis.input - 1));
  };
  const auto between = [&](double position) -> ResizeSource {
    const size_t lower = inside(std::floor(position));
    const double fraction = std::min(position - static_cast<double>(lower), 1.0);
    return {lower, inside(std::ceil(position)), static_cast<float>(fraction)};
  };

  const float half = spec.half_pixel_centers ? 0.5F : 0.0F;
  const float centre = (static_cast<float>(index) + half) * (static_cast<float>(from) / static_cast<float>(to));
  if (spec.interpolation == Interpolation::nearest) {
    const size_t nearest = inside(spec.align_corners ? std::round(centre) : std::floor(centre));
    return {nearest, nearest, 0};
  }
  if (spec.element == Element::float32 || spec.element == Element::uint8) return between(centre - half);
  const int64_t step = (fixed_one * from + to / 2) / to;
  const int64_t position = index * step + (spec.half_pixel_centers ? step / 2 - fixed_one / 2 : 0);
  return between(static_cast<double>(position) / fixed_one);
}

bool is_same_source(ResizeSource a, ResizeSource b) {
  return a.lower == b.lower && a.upper == b.upper && a.fraction == b.fraction;
}

template <class T>
struct Corners {
  const T* top_left;
  const T* bottom_left;
  const T* top_right;
  const T* bottom_right;
};

// The order of the float operations is TFLite's, which uint8 results depend on.
template <class T>
void blend_pixel(Corners<T> corners, float down, float right, size_t channels, T* __restrict results) {
  const auto [a, b, c, d] = corners;
  if constexpr (std::is_same_v<T, float> || std::is_same_v<T, uint8_t>) {
    const float up = 1 - down, left = 1 - right;
    for (size_t i = 0; i < channels; ++i) {
      const float value = a[i] * up * left + b[i] * down * left + c[i] * up * right + d[i] * down * right;
      results[i] = static_cast<T>(std::is_integral_v<T> ? value + 0.5F : value);
    }
  } else {
    using Sum = std::conditional_t<sizeof(T) == 1, int32_t, int64_t>;
    constexpr Sum one = fixed_one, half = one * one / 2;
    const auto y = static_cast<Sum>(down * one), x = static_cast<Sum>(right * one);
    for (size_t i = 0; i < channels; ++i) {
      const Sum value = (a[i] * (one - y) + b[i] * y) * (one - x) + (c[i] * (one - y) + d[i] * y) * x;
      results[i] = static_cast<T>((value + (value > 0 ? half : -half)) / (one * one));
    }
  }
}

template <class T>
void blend_row(const ResizeJob& job) {
  const T *top = static_cast<const T*>(job.top), *bottom = static_cast<const T*>(job.bottom);
  for (size_t column = 0; column < job.columns; ++column) {
    const ResizeSource x = job.sources[column];
    const size_t left = x.lower * job.channels, right = x.upper * job.channels;
    blend_pixel<T>({top + left, bottom + left, top + right, bottom + right}, job.down, x.fraction, job.channels,
                   static_cast<T*>(job.output) + column * job.channels);
  }
}

void pick_pixels(const ResizeJob& job, size_t pixel_bytes) {
  for (size_t column = 0; column < job.columns; ++column)
    std::memcpy(static_cast<std::byte*>(job.output) + column * pixel_bytes,
                static_cast<const std::byte*>(job.top) + job.sources[column].lower * pixel_bytes, pixel_bytes);
}

}  // namespace

Resize::Resize(const ResizeSpec& spec, const MovementKernels* vector, ThreadPool& pool) : spec_(spec) {
  for (int64_t y = 0; y < spec.y.output; ++y) rows_.push_back(source_of(spec, spec.y, y));
  for (int64_t x = 0; x < spec.x.output; ++x) columns_.push_back(source_of(spec, spec.x, x));
  if (vector == nullptr) return;
  if (spec.interpolation == Interpolation::bilinear) {
    // The vector kernel weighs whole input rows, which does not pay if most pixels are skipped.
    if (spec.element == Element::int16 || spec.x.input > 4 * spec.x.output) return;
    pool.reserve_scratch(((2 * spec.x.input + 1) * spec.channels + resize_batch + 3 * resize_slack) * sizeof(float));
  }
  vector_ = vector;
}

void Resize::resize_row(const ResizeJob& job) const {
  if (spec_.interpolation == Interpolation::nearest)
    return (vector_ != nullptr ? vector_->resize_nearest : pick_pixels)(job, job.channels * size_of(job.element));
  if (vector_ != nullptr) return vector_->resize_bilinear(job);
  if (job.element == Element::float32) return blend_row<float>(job);
  if (job.element == Element::int8) return blend_row<int8_t>(job);
  if (job.element == Element::uint8) return blend_row<uint8_t>(job);
  blend_row<int16_t>(job);
}

void Resize::run(const void* input, void* output, ThreadPool& pool) const {
  const size_t pixel_bytes = spec_.channels * size_of(spec_.element), height = rows_.size();
  const size_t input_pitch = spec_.x.input * pixel_bytes, output_pitch = columns_.size() * pixel_bytes;
  pool.run_ranges(
      spec_.batch * height, columns_.size() * (spec_.channels + 8), [&](size_t begin, size_t end, int thread) {
        for (size_t row = begin; row < end; ++row) {
          const ResizeSource y = rows_[row % height];
          const std::byte* image = static_cast<const std::byte*>(input) + row / height * spec_.y.input * input_pitch;
          std::byte* results = static_cast<std::byte*>(output) + row * output_pitch;
          if (row > begin && row % height > 0 && is_same_source(y, rows_[row % height - 1])) {
            std::memcpy(results, results - output_pitch, output_pitch);
            continue;
          }
          resize_row({.element = spec_.element,
                      .top = image + y.lower * input_pitch,
                      .bottom = image + y.upper * input_pitch,
                      .down = y.fraction,
                      .input_columns = static_cast<size_t>(spec_.x.input),
                      .channels = spec_.channels,
                      .sources = columns_.data(),
                      .columns = columns_.size(),
                      .output = results,
                      .scratch = pool.scratch(thread)});
        }
      });
}

}  // namespace opfit::kernels
