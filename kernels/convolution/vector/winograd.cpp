// The transforms of Winograd's F(4 x 4, 3 x 3), for a vector of channels at a time.
#include "kernels/convolution/vector/entries.hpp"
#include "kernels/convolution/vector/winograd_tiles.hpp"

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

}  // namespace

// As integers, magnitudes keep their order, and NaN is the largest.
float max_magnitude(const float* values, size_t count) {
  I32 partial{};
  for (size_t i = 0; i < count; i += lanes)
    partial = max(partial, as<I32>(load<F32>(values + (i + lanes <= count ? i : count - lanes))) & INT32_MAX);
  int32_t bits = 0;
  for (size_t lane = 0; lane < lanes; ++lane) bits = partial[lane] > bits ? partial[lane] : bits;
  return __builtin_bit_cast(float, bits);
}

void winograd_input(const WinogradTiles& tiles, const float* image) {
  const WinogradTiles own = tiles;  // A copy, which no store can alias.
  const auto transform = [&]<bool Inside>(const WinogradTile& tile, size_t channel, float* to) OPFIT_LAMBDA {
    F32 half_done[winograd_inputs][winograd_inputs];
    OPFIT_UNROLL
    for (int64_t y = 0; y < winograd_inputs; ++y)
      transform_inputs(
          [&](int64_t x) OPFIT_LAMBDA {
            return Inside || tile.holds(y, x) ? load<F32>(image + tile.offset(y, x) + channel) : F32{};
          },
          [&](int64_t x, F32 value) OPFIT_LAMBDA { half_done[x][y] = value; });
    OPFIT_UNROLL
    for (int64_t x = 0; x < winograd_inputs; ++x)
      transform_inputs([&](int64_t y) OPFIT_LAMBDA { return half_done[x][y]; },
                       [&](int64_t y, F32 value)
                           OPFIT_LAMBDA { store(to + (x * winograd_inputs + y) * own.plane_pitch, value); });
  };
  for_each_tile<float, winograd_inputs, winograd_outputs, lanes>(own, transform);
}

void winograd_output(const WinogradTiles& tiles, const float* bias, Clamp bounds, float* image) {
  const WinogradTiles own = tiles;
  const F32 low = splat<F32>(bounds.min), high = splat<F32>(bounds.max);
  const auto transform = [&]<bool Inside>(const WinogradTile& tile, size_t channel, const float* from) OPFIT_LAMBDA {
    F32 half_done[winograd_outputs][winograd_inputs];
    OPFIT_UNROLL
    for (int64_t x = 0; x < winograd_inputs; ++x)
      transform_products([&](int64_t y)
                             OPFIT_LAMBDA { return load<F32>(from + (x * winograd_inputs + y) * own.plane_pitch); },
                         [&](int64_t y, F32 value) OPFIT_LAMBDA { half_done[y][x] = value; });
    const F32 added = load<F32>(bias + channel);
    OPFIT_UNROLL
    for (int64_t y = 0; y < winograd_outputs; ++y) {
      const auto write = [&](int64_t x, F32 value) OPFIT_LAMBDA {
        if (Inside || tile.holds(y, x)) store(image + tile.offset(y, x) + channel, clamp(value + added, low, high));
      };
      transform_products([&](int64_t x) OPFIT_LAMBDA { return half_done[y][x]; }, write);
    }
  };
  for_each_tile<float, winograd_outputs, winograd_outputs, lanes>(own, transform);
}

}  // namespace opfit::kernels::OPFIT_ISA
