// The integer arithmetic of quantised operators. Every function is defined for every argument: where TFLite's kernels
// would overflow, these wrap in a product and saturate in a result.
#pragma once

#include <cstdint>

namespace opfit::kernels {

// How the product of an accumulator and a multiplier is rounded.
enum class Rounding : uint8_t {
  away_from_zero,  // Double rounding, the final shift's ties away from zero: TFLite's reference kernels.
  upward,          // Double rounding, the final shift's ties upward: TFLite's ARM kernels.
  single,          // Single rounding, ties upward: TFLite built with TFLITE_SINGLE_ROUNDING.
  xnnpack,         // XNNPACK on x86, which has a way for each operator. No kernel here takes it.
  float16,         // The runtime rounds every float tensor to float16, and gives the kernels away_from_zero.
};

// The real number mantissa * 2^(shift - 31).
struct Multiplier {
  static constexpr int min_shift = -31;
  static constexpr int max_shift = 30;

  int32_t mantissa = 0;
  int shift = 0;

  // The nearest multiplier. NaN and magnitudes under 2^-32 give zero; magnitudes from 2^30 on saturate.
  static Multiplier of(double real);

  bool operator==(const Multiplier&) const = default;
};

// a * b / 2^31, halves upward. The one product that does not fit saturates.
constexpr int32_t doubling_high_multiply(int32_t a, int32_t b) {
  if (a == INT32_MIN && b == INT32_MIN) return INT32_MAX;
  return static_cast<int32_t>((int64_t{a} * b + (int64_t{1} << 30)) >> 31);
}

// x / 2^bits, halves away from zero unless `rounding` is another mode. Negative `bits` count as none.
constexpr int32_t rounding_shift(int32_t x, int bits, Rounding rounding = Rounding::away_from_zero) {
  if (bits <= 0) return x;
  if (bits > 32) return 0;
  const int64_t half = (int64_t{1} << (bits - 1)) - (rounding == Rounding::away_from_zero && x < 0 ? 1 : 0);
  return static_cast<int32_t>((x + half) >> bits);
}

namespace detail {

// x / 2^bits, halves upward, with `bits` brought into 1..63. Saturates.
constexpr int32_t narrowing_shift(int64_t x, int64_t bits) {
  const int64_t all_but_one = (bits < 1 ? 1 : bits > 63 ? 63 : bits) - 1;
  const int64_t y = (x >> (all_but_one + 1)) + ((x >> all_but_one) & 1);
  return static_cast<int32_t>(y < INT32_MIN ? INT32_MIN : y > INT32_MAX ? INT32_MAX : y);
}

}  // namespace detail

// x times the multiplier: TFLite's MultiplyByQuantizedMultiplier.
constexpr int32_t rescale(int32_t x, Multiplier m, Rounding rounding = Rounding::away_from_zero) {
  if (rounding == Rounding::single) return detail::narrowing_shift(int64_t{x} * m.mantissa, int64_t{31} - m.shift);
  if (m.shift > 31 || m.shift < -32) return 0;
  if (m.shift > 0) return doubling_high_multiply(x << m.shift, m.mantissa);
  return rounding_shift(doubling_high_multiply(x, m.mantissa), -m.shift, rounding);
}

// The same for the 48-bit accumulators of int16x8 operators: 16 bits of the mantissa, and one rounding in every mode.
constexpr int32_t rescale(int64_t x, Multiplier m) {
  const int64_t mantissa = m.mantissa < 0x7FFF0000 ? (m.mantissa + (1 << 15)) >> 16 : 0x7FFF;
  const auto product = static_cast<int64_t>(static_cast<uint64_t>(x) * static_cast<uint64_t>(mantissa));
  return detail::narrowing_shift(product, int64_t{15} - m.shift);
}

}  // namespace opfit::kernels
