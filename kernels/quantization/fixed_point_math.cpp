#include "kernels/quantization/fixed_point_math.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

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

// The logistic function at every 24th of a unit, in Q0.16.
const std::array<uint16_t, 256>& logistic_samples() {
  static const auto samples = [] {
    std::array<uint16_t, 256> rounded{};
    for (int i = 0; i < 256; ++i) rounded[i] = static_cast<uint16_t>(to_fixed(1 / (1 + std::exp(-i / 24.0)), 16));
    // TFLite has these one higher, which offsets the error of linear interpolation.
    constexpr std::array raised{4,  8,  12, 14, 15, 16, 17, 19, 20,  21,  22,  25,  27,  28, 29,
                                30, 31, 33, 34, 35, 37, 39, 40, 41,  43,  44,  45,  46,  49, 50,
                                54, 62, 63, 64, 66, 82, 86, 93, 100, 103, 112, 116, 135, 255};
    for (const int i : raised) ++rounded[i];
    return rounded;
  }();
  return samples;
}

// Interpolates the samples: `position` has `bits` fraction bits, and the result 16 more.
int32_t logistic_at(int64_t position, int bits, int32_t beyond_samples) {
  const int64_t index = position >> bits;
  if (index >= 255) return beyond_samples;
  const auto& samples = logistic_samples();
  const auto fraction = static_cast<int32_t>(position - (index << bits));
  return (samples[index] << bits) + fraction * (samples[index + 1] - samples[index]);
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

// With x = r * 2^n and r near 2^(-1/4), ln x is (n - 1/4) ln 2 plus a rational function of r. n counts in halves.
int32_t log_of_at_least_one(uint64_t x) {
  constexpr auto times = doubling_high_multiply;
  const int dropped_bits = std::max(33 - std::countl_zero(x), 0);
  const auto z = static_cast<int32_t>(x >> dropped_bits);
  const auto headroom = [](int32_t value) { return std::countl_zero(static_cast<uint32_t>(value)) - 1; };
  const int32_t root_half = to_fixed(std::sqrt(0.5));
  const int odd_shift = headroom(z);
  const int even_shift = headroom(times(z, root_half));
  const int32_t r =
      std::min(saturating_left_shift(times(z << odd_shift, root_half), 1), saturating_left_shift(z, even_shift));
  const int32_t exponent = to_fixed(12 + dropped_bits - std::min(odd_shift + 0.75, even_shift + 0.25), 25);

  const double root = std::sqrt(std::sqrt(2.0));
  const int32_t centre = to_fixed(1 / root);
  const auto mean = static_cast<int32_t>((int64_t{r} + centre + 1) / 2);
  const int32_t d = 2 * (r - centre);
  const int32_t d2 = times(d, d);
  const int32_t numerator = times(d, r) + times(times(d, d2), to_fixed(root * 11 / 240));
  const int32_t denominator_less_one =
      times(mean, to_fixed(2 / root - root) + d + times(d2, to_fixed(root / 20))) + times(d, to_fixed(root / 4));
  const int32_t rest = times(rounding_shift(numerator, 6), reciprocal_of_one_plus(denominator_less_one));
  return saturating_left_shift(times(exponent, to_fixed(std::log(2.0))) + rest, 1);
}

// Five steps of Newton's method in Q3.28, after a power of four has brought x to 28 or 29 bits.
Multiplier inverse_square_root(uint64_t x) {
  constexpr auto times = doubling_high_multiply;
  if (x <= 1) return {INT32_MAX, 0};
  int shift = -11;
  for (; x >= 1U << 29; x /= 4) --shift;
  for (; x < 1U << 27; x *= 4) ++shift;
  const int32_t half = rounding_shift(static_cast<int32_t>(x / 2), 1);
  int32_t estimate = 1 << 28;
  for (int step = 0; step < 5; ++step) {
    const int32_t cube = saturating_left_shift(times(times(estimate, estimate), estimate), 6);
    estimate = saturating_left_shift(times(3 << 27, estimate) - times(half, cube), 3);
  }
  return {times(estimate, to_fixed(std::sqrt(0.5))) << std::max(shift, 0), std::min(shift, 0)};
}

// tanh x = 2 logistic(2x) - 1
int16_t interpolated_tanh(int64_t x) {
  const int32_t size = rounding_shift(logistic_at(std::abs(x), 8, 0xFFFF << 8) - (1 << 23), 8);
  return static_cast<int16_t>(x < 0 ? -size : size);
}

int16_t interpolated_logistic(int64_t x) {
  const int32_t of_size = rounding_shift(logistic_at(std::abs(x), 9, 0x7FFF << 10), 10);
  return static_cast<int16_t>(x < 0 ? (1 << 15) - of_size : of_size);
}

template <class Real>
Int16LookupTable::Int16LookupTable(const std::function<Real(Real)>& function, Real input_scale, int32_t input_zero,
                                   Real output_scale) {
  const Real first = input_scale * static_cast<Real>(INT16_MIN - input_zero);
  const Real last = input_scale * static_cast<Real>(INT16_MAX - input_zero);
  const Real width = (last - first) / segments;
  const Real to_stored = 65536 / (output_scale * INT16_MAX - output_scale * INT16_MIN);
  const auto at = [&](Real x) { return function(x) * to_stored; };
  const auto saturate = [](Real y) { return static_cast<int16_t>(std::fmax(std::fmin(y, INT16_MAX), INT16_MIN)); };
  for (int i = 0; i < segments; ++i) {
    // Each sample is corrected by half the interpolation error at its segment's midpoint.
    const Real start = first + static_cast<Real>(i) * width;
    const Real sample = std::round(at(start));
    const Real middle = std::round((at(first + static_cast<Real>(i + 1) * width) + sample) / 2);
    samples_[i] = saturate(sample - std::round((middle - std::round(at(start + width / 2))) / 2));
  }
  samples_[segments] = saturate(std::round(at(last)));
}

template Int16LookupTable::Int16LookupTable(const std::function<float(float)>&, float, int32_t, float);
template Int16LookupTable::Int16LookupTable(const std::function<double(double)>&, double, int32_t, double);

}  // namespace opfit::kernels
