#include "kernels/quantization/quantized_arithmetic.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "kernels/quantization/fixed_point_math.hpp"

namespace opfit::kernels {

// Both sides are shifted as far left as they go, and the dividend is multiplied by the divisor's reciprocal.
int32_t QuantizedDivide::operator()(int32_t a, int32_t b) const {
  const int32_t dividend = b < second_zero_point ? first_zero_point - a : a - first_zero_point;
  const auto divisor = static_cast<uint32_t>(std::abs(b - second_zero_point));
  const int dividend_shift = std::countl_zero(static_cast<uint32_t>(dividend < 0 ? ~dividend : dividend)) - 1;
  const int divisor_shift = std::countl_zero(divisor);
  const int32_t reciprocal = reciprocal_of_one_plus(static_cast<int32_t>((divisor << divisor_shift) & INT32_MAX));
  const int32_t quotient = doubling_high_multiply(dividend << dividend_shift, reciprocal);
  // With no shift at all the result already saturates.
  const int shift = std::min(output.multiplier.shift - (31 - divisor_shift) - dividend_shift, 0);
  return output.stored(rescale(quotient, {output.multiplier.mantissa, shift}));
}

}  // namespace opfit::kernels
