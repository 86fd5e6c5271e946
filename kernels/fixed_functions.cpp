#include "kernels/fixed_functions.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/fixed_point.hpp"

namespace opfit::kernels {
namespace {

int32_t to_fixed(double real, int fraction_bits = 31) {
  return static_cast<int32_t>(std::llround(std::ldexp(real, fraction_bits)));
}

int32_t saturating_left_shift(int32_t x, int bits) {
  return static_cast<int32_t>(std::clamp<int64_t>(int64_t{x} << bits, INT32_MIN, INT32_MAX));
}

// Taylor's series to the fourth power around -1/8, for x in [-1/4, 0).
int32_t exp_of_last_quarter(int32_t x) {
  const int32_t at_centre = to_fixed(std::exp(-0.125));
  const int32_t d = x + (1 << 28);
  const int32_t d2 = doubling_high_multiply(d, d);
  const int32_t d3 = doubling_high_multiply(d2, d);
  const int32_t d4 = doubling_high_multiply(d2, d2);
  const int32_t higher = rounding_shift(doubling_high_multiply(rounding_shift(d4, 2) + d3, to_fixed(1.0 / 3)) + d2, 1);
  return at_centre + doubling_high_multiply(at_centre, d + higher);
}

}  // namespace

int32_t exp_of_negative(int32_t x) {
  if (x >= 0) return INT32_MAX;
  constexpr int32_t quarter = 1 << 24;
  const int32_t fraction = (x & (quarter - 1)) - quarter;
  const int64_t quarters = (int64_t{fraction} - x) / quarter;
  int32_t result = exp_of_last_quarter(saturating_left_shift(fraction, 5));
  for (int bit = 0; bit < 7; ++bit)
    if ((quarters >> bit & 1) != 0) result = doubling_high_multiply(result, to_fixed(std::exp(-0.25 * (1 << bit))));
  return result;
}

// Three steps of Newton's method on half the denominator, in Q2.29.
int32_t reciprocal_of_one_plus(int32_t x) {
  const auto half = static_cast<int32_t>((int64_t{x} + INT32_MAX + 1) / 2);
  int32_t estimate = to_fixed(48.0 / 17, 29) + doubling_high_multiply(half, to_fixed(-32.0 / 17, 29));
  for (int step = 0; step < 3; ++step) {
    const int32_t shortfall = (1 << 29) - doubling_high_multiply(half, estimate);
    estimate += saturating_left_shift(doubling_high_multiply(estimate, shortfall), 2);
  }
  return saturating_left_shift(estimate, 1);
}

}  // namespace opfit::kernels
