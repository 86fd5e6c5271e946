#include "kernels/quantization/fixed_point.hpp"

#include <cmath>

namespace opfit::kernels {

Multiplier Multiplier::of(double real) {
  const Multiplier saturated{real < 0 ? -INT32_MAX : INT32_MAX, max_shift};
  if (std::isnan(real)) return {};
  if (std::isinf(real)) return saturated;
  int shift = 0;
  int64_t mantissa = std::llround(std::ldexp(std::frexp(real, &shift), 31));
  if (mantissa > INT32_MAX) {
    mantissa /= 2;
    ++shift;
  }
  if (shift < min_shift) return {};
  if (shift > max_shift) return saturated;
  return {static_cast<int32_t>(mantissa), shift};
}

}  // namespace opfit::kernels
