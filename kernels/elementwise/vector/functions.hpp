// Exponentials, and the activation functions that are made of them.
#pragma once

#include "kernels/cpu/vector/simd.hpp"

namespace opfit::kernels::OPFIT_ISA {

// GCC has one instruction for a minimum or maximum only if it cannot see that an operand is constant.
OPFIT_INLINE F32 opaque_bound(float value) { return in_register(splat<F32>(value)); }

OPFIT_INLINE F32 magnitude_of(F32 x) { return as<F32>(as<I32>(x) & INT32_MAX); }
OPFIT_INLINE F32 power_of_two(I32 exponent) { return as<F32>((exponent + 127) << 23); }

// The highest power comes first. Odd and even powers make two chains, which halves the wait for a result.
template <size_t Count>
OPFIT_INLINE F32 polynomial(const float (&coefficients)[Count], F32 x) {
  static_assert(Count % 2 == 0);
  const F32 square = x * x;
  F32 odd = splat<F32>(coefficients[0]), even = splat<F32>(coefficients[1]);
  OPFIT_UNROLL
  for (size_t i = 2; i < Count; i += 2) {
    odd = multiply_add(odd, square, splat<F32>(coefficients[i]));
    even = multiply_add(even, square, splat<F32>(coefficients[i + 1]));
  }
  return multiply_add(odd, x, even);
}

inline constexpr float exponent_rounder =
    0x1.8p23F + 127;  // Adding this leaves the biased exponent in the lowest bits.

// 2^x for x up to 127, and zero under -126.5.
OPFIT_INLINE F32 exp2_of(F32 x) {
  const F32 rounder = splat<F32>(exponent_rounder);
  const F32 held = max(x, opaque_bound(-127.0F)), rounded = held + rounder;
  // A minimax fit of 2^r for |r| <= 1/2.
  constexpr float coefficients[] = {0.0013264711F, 0.00967152364F, 0.0555073388F, 0.240222419F, 0.693146977F, 1};
  return polynomial(coefficients, held - (rounded - rounder)) * as<F32>(as<I32>(rounded) << 23);
}

inline constexpr float log2_e = 1.44269504F, ln2_high = 0.693359375F, ln2_low = -2.12194440e-4F;

// e^x as 2^exponent * (1 + excess).
struct SplitExponential {
  I32 exponent;
  F32 excess;
};

OPFIT_INLINE SplitExponential split_exponential(F32 x) {
  const F32 rounder = splat<F32>(0x1.8p23F);  // Adding this rounds to an integer.
  const F32 rounded = multiply_add(x, splat<F32>(log2_e), rounder), n = rounded - rounder;
  const F32 r = multiply_add(n, splat<F32>(-ln2_low), multiply_add(n, splat<F32>(-ln2_high), x));
  // A least-squares fit of (e^r - 1) / r for |r| <= ln(2) / 2.
  constexpr float coefficients[] = {0.00138581381F, 0.00836669777F, 0.0416675978F, 0.166665418F, 0.499999967F, 1};
  return {as<I32>(rounded) - as<I32>(rounder), polynomial(coefficients, r) * r};
}

// Results too small to be normal numbers, which are slow, become zero.
inline constexpr float lowest_exp_argument = -87.33F;

OPFIT_INLINE F32 exp_of(F32 x) {
  const F32 lowest = opaque_bound(lowest_exp_argument);
  const auto [exponent, excess] = split_exponential(clamp(x, lowest, opaque_bound(89.0F)));
  const I32 half = exponent >> 1;  // 2^128 overflows a float.
  return x < lowest ? F32{} : (excess + 1) * power_of_two(half) * power_of_two(exponent - half);
}

OPFIT_INLINE F32 expm1_of_negative(F32 x) {
  const auto [exponent, excess] = split_exponential(max(x, opaque_bound(-20.0F)));
  const F32 power = power_of_two(exponent);
  return multiply_add(excess, power, power - 1);
}

OPFIT_INLINE F32 logistic_of(F32 x) {
  // At the lower bound the power is infinite, and so the result zero.
  const F32 held = clamp(x, opaque_bound(-89.0F), opaque_bound(20.0F));
  const F32 rounded = multiply_add(held, splat<F32>(-log2_e), splat<F32>(exponent_rounder)),
            n = rounded - exponent_rounder;
  const F32 r = multiply_add(n, splat<F32>(ln2_low), multiply_add(n, splat<F32>(ln2_high), held));
  // A minimax fit of e^-r for |r| <= ln(2) / 2.
  constexpr float coefficients[] = {-0.00829030459F, 0.041897977F, -0.166676366F, 0.499991491F, -0.999999706F, 1};
  return 1 / multiply_add(polynomial(coefficients, r), as<F32>(as<I32>(rounded) << 23), splat<F32>(1.0F));
}

OPFIT_INLINE F32 tanh_of(F32 x) {
  const F32 m = expm1_of_negative(-2 * magnitude_of(x));
  return as<F32>(as<I32>(magnitude_of(m / (m + 2))) | (as<I32>(x) & INT32_MIN));
}

// max(x, 0) - |x| * P(Z > |x|) for a standard normal Z. From 7 on, the second term is under 1e-11 and left out.
OPFIT_INLINE F32 gelu_of(F32 x) {
  // A minimax fit of log2 P(Z > a) for a up to 7, weighted by that probability.
  constexpr float coefficients[] = {
      1.08705496e-07F, -2.96714245e-06F, 3.12706039e-05F, -0.000133369769F, -0.000276072126F,
      0.00724390172F,  -0.0526119354F,   -0.459175335F,   -1.15110816F,     -1};
  const F32 magnitude = magnitude_of(x), a = magnitude < 7 ? magnitude : F32{};
  return multiply_add(-a, exp2_of(polynomial(coefficients, a)), max(x, opaque_bound(0)));
}

// (1 + tanh(u)) / 2 is the logistic function of 2u.
OPFIT_INLINE F32 approximate_gelu_of(F32 x) {
  constexpr float slope = 1.59576912F;  // 2 * sqrt(2 / pi)
  return x * logistic_of(x * multiply_add(x * x, splat<F32>(0.044715F * slope), splat<F32>(slope)));
}

}  // namespace opfit::kernels::OPFIT_ISA
