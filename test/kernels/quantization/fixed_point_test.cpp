#include "kernels/quantization/fixed_point.hpp"

#include <cmath>

#include "kernels/quantization/fixed_point_sigmoid.hpp"
#include "support/catch.hpp"

namespace opfit::kernels {

TEST_CASE("multipliers are the nearest 31-bit fraction") {
  CHECK(Multiplier::of(1) == Multiplier{1 << 30, 1});
  CHECK(Multiplier::of(0.1) == Multiplier{1717986918, -3});  // 0.8 * 2^31 = 1717986918.4
  CHECK(Multiplier::of(1 - 1e-12) == Multiplier{1 << 30, 1});
  CHECK(Multiplier::of(0x1p-32) == Multiplier{1 << 30, -31});
  for (const double nothing : {0.0, 0x1p-33, double{NAN}}) CHECK(Multiplier::of(nothing) == Multiplier{});
  for (const double huge : {0x1p30, 1e300, HUGE_VAL}) CHECK(Multiplier::of(huge) == Multiplier{INT32_MAX, 30});
}

TEST_CASE("fixed-point primitives round and saturate") {
  CHECK(doubling_high_multiply(3, 1 << 30) == 2);
  CHECK(doubling_high_multiply(-3, 1 << 30) == -1);
  CHECK(doubling_high_multiply(INT32_MIN, INT32_MIN) == INT32_MAX);
  CHECK(rounding_shift(-6, 2) == -2);
  CHECK(rounding_shift(-6, 2, Rounding::upward) == -1);
  CHECK(rounding_shift(INT32_MAX, 1) == 1 << 30);
  CHECK(rounding_shift(INT32_MIN, 31) == -1);
  CHECK(rescale(7, Multiplier::of(2.5)) == 18);
  CHECK(rescale(INT32_MAX, Multiplier::of(4), Rounding::single) == INT32_MAX);
  CHECK(rescale(int64_t{3} << 40, Multiplier::of(0x1p-30)) == 3072);
  CHECK(rescale(int64_t{1000000}, Multiplier::of(0.1)) == 99998);  // 16 bits of 0.1 are 26214 / 2^18.
}

TEST_CASE("the 16-bit logistic function and tanh stay near the real ones") {
  double logistic_error = 0;
  double tanh_error = 0;
  for (int x = INT16_MIN; x <= INT16_MAX; x += 3) {
    const auto stored = static_cast<int16_t>(x);
    logistic_error = std::fmax(logistic_error, std::fabs(logistic_q15(stored) - 32768 / (1 + std::exp(-x / 4096.0))));
    for (int bits = 0; bits <= 6; ++bits)
      tanh_error =
          std::fmax(tanh_error, std::fabs(tanh_q15(stored, bits) - 32768 * std::tanh(std::ldexp(x, bits - 15))));
  }
  // Newton's steps work in Q2.13, whose last bit is 4 of these.
  CHECK(logistic_error < 8);
  CHECK(tanh_error < 16);
}

}  // namespace opfit::kernels
