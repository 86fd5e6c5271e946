#include "kernels/resize.hpp"

#include <algorithm>
#include <cmath>
#include <type_traits>

namespace opfit::kernels {
namespace {

constexpr int64_t fixed_one = 1 << 10;

Resize::Source source_of(const ResizeSpec& spec, ResizeSpec::Axis axis, int64_t index) {
  const int64_t corner = spec.align_corners && axis.output > 1 ? 1 : 0;
  const int64_t from = axis.input - corner, to = axis.output - corner;
  const auto inside = [&](auto position) {
    return static_cast<size_t>(std::clamp<int64_t>(static_cast<int64_t>(position), 0, axis.input - 1));
  };
  const auto between = [&](double position) -> Resize::Source {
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

}  // namespace

Resize::Resize(const ResizeSpec& spec) : spec_(spec) {
  for (int64_t y = 0; y < spec.y.output; ++y) rows_.push_back(source_of(spec, spec.y, y));
  for (int64_t x = 0; x < spec.x.output; ++x) columns_.push_back(source_of(spec, spec.x, x));
}

template <class T>
void Resize::resize_row(const void* input, void* output, size_t row) const {
  const size_t channels = spec_.channels, row_pitch = spec_.x.input * channels;
  const Source y = rows_[row % rows_.size()];
  const T* image = static_cast<const T*>(input) + row / rows_.size() * spec_.y.input * row_pitch;
  const T *top = image + y.lower * row_pitch, *bottom = image + y.upper * row_pitch;
  T* results = static_cast<T*>(output) + row * columns_.size() * channels;
  for (const Source& x : columns_) {
    const size_t left = x.lower * channels, right = x.upper * channels;
    if (spec_.interpolation == Interpolation::nearest) {
      std::copy_n(top + left, channels, results);
    } else {
      blend_pixel<T>({top + left, bottom + left, top + right, bottom + right}, y.fraction, x.fraction, channels,
                     results);
    }
    results += channels;
  }
}

void Resize::run(const void* input, void* output, ThreadPool& pool) const {
  pool.run_ranges(spec_.batch * rows_.size(), columns_.size() * (spec_.channels + 8),
                  [&](size_t begin, size_t end, int) {
                    for (size_t row = begin; row < end; ++row) {
                      switch (spec_.element) {
                        case Element::float32:
                          resize_row<float>(input, output, row);
                          break;
                        case Element::int8:
                          resize_row<int8_t>(input, output, row);
                          break;
                        case Element::uint8:
                          resize_row<uint8_t>(input, output, row);
                          break;
                        case Element::int16:
                          resize_row<int16_t>(input, output, row);
                          break;
                      }
                    }
                  });
}

}  // namespace opfit::kernels
