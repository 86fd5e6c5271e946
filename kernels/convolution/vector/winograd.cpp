// The transforms of Winograd's F(4 x 4, 3 x 3), for a vector of channels at a time.
#include "kernels/convolution/vector/entries.hpp"
#include "kernels/cpu/vector/simd.hpp"

namespace opfit::kernels::OPFIT_ISA {
namespace {

constexpr float near_point = winograd_points[0], far_point = winograd_points[1];
constexpr float near_square = near_point * near_point, far_square = far_point * far_point;

OPFIT_INLINE F32 scaled_sum(float factor, F32 x, F32 y) { return multiply_add(splat<F32>(factor), x, y); }

// A point's coefficients are those of the polynomial whose roots are the other points.
template <class From, class To>
OPFIT_INLINE void transform_inputs(const From& from, const To& to) {
  F32 d[winograd_inputs];
  OPFIT_UNROLL
  for (int64_t i = 0; i < winograd_inputs; ++i) d[i] = in_register(from(i));
  const auto at_pair = [&](int64_t position, float point, float other_square) OPFIT_LAMBDA {
    const F32 even = scaled_sum(-other_square, d[2], d[4]), odd = scaled_sum(-other_square, d[1], d[3]);
    to(position, scaled_sum(point, odd, even));
    to(position + 1, scaled_sum(-point, odd, even));
  };
  constexpr float product = near_square * far_square, sum = near_square + far_square;
  to(0, scaled_sum(product, d[0], scaled_sum(-sum, d[2], d[4])));
  at_pair(1, near_point, far_square);
  at_pair(3, far_point, near_square);
  to(5, scaled_sum(product, d[1], scaled_sum(-sum, d[3], d[5])));
}

// Output i is the sum of each product times its point to the power i.
template <class From, class To>
OPFIT_INLINE void transform_products(const From& from, const To& to) {
  F32 m[winograd_inputs];
  OPFIT_UNROLL
  for (int64_t i = 0; i < winograd_inputs; ++i) m[i] = in_register(from(i));
  const F32 near_even = m[1] + m[2], near_odd = m[1] - m[2], far_even = m[3] + m[4], far_odd = m[3] - m[4];
  to(0, m[0] + near_even + far_even);
  to(1, scaled_sum(near_point, near_odd, far_point * far_odd));
  to(2, scaled_sum(near_square, near_even, far_square * far_even));
  to(3, scaled_sum(near_square * near_point, near_odd, scaled_sum(far_square * far_point, far_odd, m[5])));
}

// Calls f(is inside the image, top, left, channel, its transform) for every vector of channels in every tile.
template <int64_t Side, class F>
OPFIT_INLINE void for_each_tile(const WinogradJob& job, const F& f) {
  size_t row = job.first_tile / job.across, column = job.first_tile % job.across;
  for (size_t tile = 0; tile < job.tiles; ++tile) {
    const int64_t top = static_cast<int64_t>(row) * winograd_outputs - job.top;
    const int64_t left = static_cast<int64_t>(column) * winograd_outputs - job.left;
    const bool is_inside = top >= 0 && left >= 0 && top + Side <= job.height && left + Side <= job.width;
    for (size_t next = 0; next < job.channels; next += lanes) {
      const size_t channel = min(next, job.channels - lanes);
      float* const transformed = job.transformed + tile * job.tile_pitch + channel;
      if (is_inside) {
        f.template operator()<true>(top, left, channel, transformed);
      } else {
        f.template operator()<false>(top, left, channel, transformed);
      }
    }
    if (++column == job.across) {
      column = 0;
      ++row;
    }
  }
}

OPFIT_INLINE bool is_within(int64_t position, int64_t size) { return static_cast<uint64_t>(position) < static_cast<uint64_t>(size); }

}  // namespace

void winograd_input(const WinogradJob& given, const float* image) {
  const WinogradJob job = given;  // A copy, which no store can alias.
  for_each_tile<winograd_inputs>(job, [&]<bool Inside>(int64_t top, int64_t left, size_t channel, float* to) OPFIT_LAMBDA {
    F32 half_done[winograd_inputs][winograd_inputs];
    OPFIT_UNROLL
    for (int64_t y = 0; y < winograd_inputs; ++y) {
      const auto pixel = [&](int64_t x) OPFIT_LAMBDA {
        if (!Inside && !(is_within(top + y, job.height) && is_within(left + x, job.width))) return F32{};
        return load<F32>(image + ((top + y) * job.width + left + x) * job.pixel_pitch + channel);
      };
      transform_inputs(pixel, [&](int64_t x, F32 value) OPFIT_LAMBDA { half_done[x][y] = value; });
    }
    OPFIT_UNROLL
    for (int64_t x = 0; x < winograd_inputs; ++x, to += winograd_inputs * job.plane_pitch)
      transform_inputs([&](int64_t y) OPFIT_LAMBDA { return half_done[x][y]; },
                       [&](int64_t y, F32 value) OPFIT_LAMBDA { store(to + y * job.plane_pitch, value); });
  });
}

void winograd_output(const WinogradJob& given, float* image) {
  const WinogradJob job = given;
  const F32 low = splat<F32>(job.clamp.min), high = splat<F32>(job.clamp.max);
  for_each_tile<winograd_outputs>(job, [&]<bool Inside>(int64_t top, int64_t left, size_t channel, const float* from) OPFIT_LAMBDA {
    F32 half_done[winograd_outputs][winograd_inputs];
    OPFIT_UNROLL
    for (int64_t x = 0; x < winograd_inputs; ++x, from += winograd_inputs * job.plane_pitch)
      transform_products([&](int64_t y) OPFIT_LAMBDA { return load<F32>(from + y * job.plane_pitch); },
                         [&](int64_t y, F32 value) OPFIT_LAMBDA { half_done[y][x] = value; });
    const F32 bias = load<F32>(job.bias + channel);
    OPFIT_UNROLL
    for (int64_t y = 0; y < winograd_outputs; ++y) {
      transform_products([&](int64_t x) OPFIT_LAMBDA { return half_done[y][x]; }, [&](int64_t x, F32 value) OPFIT_LAMBDA {
        if (Inside || (top + y < job.height && left + x < job.width))
          store(image + ((top + y) * job.width + left + x) * job.pixel_pitch + channel, clamp(value + bias, low, high));
      });
    }
  });
}

}  // namespace opfit::kernels::OPFIT_ISA
