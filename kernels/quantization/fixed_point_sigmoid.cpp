#include "kernels/quantization/fixed_point_sigmoid.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "kernels/quantization/fixed_point.hpp"

namespace opfit::kernels {
namespace {

constexpr int32_t one_q15 = INT16_MAX;
constexpr int32_t one_q13 = 1 << 13;

int32_t times_q15(int32_t a, int32_t b) { return (a * b + (1 << 14)) >> 15; }
int32_t saturate_q15(int32_t x) { return std::clamp<int32_t>(x, INT16_MIN, INT16_MAX); }

// e^x for x < 0: Taylor's series around -1/8 for the last quarter, times a factor for each bit of the whole quarters.
int32_t exp_q15(int32_t x, int fraction_bits) {
  constexpr int32_t at_centre = 28918;  // e^(-1/8)
  constexpr int32_t third = 10923;
  constexpr std::array<int32_t, 6> factors{25520, 19875, 12055, 4435, 600, 11};  // e^(-1/4), e^(-1/2) ... e^-8
  const int32_t quarter = 1 << (fraction_bits - 2);
  const int32_t fraction = (x & (quarter - 1)) - quarter;
  const int32_t quarters = (fraction - x) >> (fraction_bits - 2);
  if (quarters >> factors.size() != 0) return 0;

  const int32_t d = (fraction << (15 - fraction_bits)) + (1 << 12);
  const int32_t d2 = times_q15(d, d);
  const int32_t d3_and_d4 = times_q15(d2, d) + rounding_shift(times_q15(d2, d2), 2);
  const int32_t higher = rounding_shift(times_q15(d3_and_d4, third) + d2, 1);
  int32_t result = saturate_q15(at_centre + times_q15(at_centre, d + higher));
  for (size_t bit = 0; bit < factors.size(); ++bit)
    result = (quarters >> bit & 1) != 0 ? times_q15(result, factors[bit]) : result;
  return result;
}

// 2 / (1 + x) in Q2.13, by three steps of Newton's method from 48/17 - 32/17 * (1 + x) / 2.
int32_t two_over_one_plus(int32_t x) {
  const int32_t half = (x + one_q15 + 1) / 2;
  int32_t estimate = 23130 + times_q15(half, -15420);
  for (int step = 0; step < 3; ++step) estimate += 4 * times_q15(estimate, one_q13 - times_q15(half, estimate));
  return estimate;
}

}  // namespace

int16_t logistic_q15(int16_t x) {
  if (x == 0) return 1 << 14;
  const int32_t above_half = saturate_q15(2 * two_over_one_plus(exp_q15(-std::abs(x), 12)));
  return static_cast<int16_t>(x > 0 ? above_half : one_q15 - above_half);
}

int16_t tanh_q15(int16_t x, int integer_bits) {
  if (x == 0) return 0;
  const int32_t exp_of_twice = exp_q15(-std::abs(x), 14 - integer_bits);
  const int32_t magnitude = saturate_q15(4 * (two_over_one_plus(exp_of_twice) - one_q13));
  return static_cast<int16_t>(x > 0 ? magnitude : -magnitude);
}

}  // namespace opfit::kernels
