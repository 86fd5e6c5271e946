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

#if OPFIT_VECTOR_BYTES == 64
// max(x, 0) - |x| * P(Z > |x|) for a standard normal Z. Each lane of the table has a polynomial for one interval of
// |x|, in the distance from its middle, through Chebyshev's nodes. From 5.4 on, the probability is under 3e-8 and left
// out.
OPFIT_INLINE F32 gelu_of(F32 x) {
  constexpr float interval = 0.375F, rounder = 0x1.8p23F;  // Adding this rounds to an integer.
  static constexpr F32 coefficients[] = {
      {-9.1609596e-05F, -0.000326259527F, -0.000450978958F, -0.000339503022F, -0.000120625351F, 5.35872277e-05F,
       0.000120504075F, 0.000106815714F, 6.58261051e-05F, 3.14610952e-05F, 1.21675621e-05F, 3.89077377e-06F,
       1.04175172e-06F, 2.35469969e-07F, 4.51851179e-08F, 0},
      {0.00354623515F, 0.00279308623F, 0.00115825108F, -0.000482471951F, -0.00140936777F, -0.00151324784F,
       -0.00113219058F, -0.000660996709F, -0.000314175064F, -0.000124144761F, -4.12754125e-05F, -1.16350029e-05F,
       -2.79506821e-06F, -5.74331807e-07F, -1.0121768e-07F, 0},
      {-7.10999302e-06F, 0.00980463065F, 0.0158801302F, 0.0167597029F, 0.0136600938F, 0.00906857848F, 0.00502136583F,
       0.00234852242F, 0.000934837095F, 0.000318243314F, 9.29623711e-05F, 2.33564988e-05F, 5.05614071e-06F,
       9.44313967e-07F, 1.52316034e-07F, 0},
      {-0.149602905F, -0.139444694F, -0.112926558F, -0.079454504F, -0.0485699438F, -0.0257953294F, -0.0119024375F,
       -0.00477142911F, -0.0016617832F, -0.000502815295F, -0.000132173664F, -3.01840191e-05F, -5.98821634e-06F,
       -1.03204309e-06F, -1.54514368e-07F, 0},
      {0.5F, 0.353830248F, 0.22662735F, 0.130294517F, 0.066807203F, 0.0303963609F, 0.0122244731F, 0.00433244836F,
       0.00134989806F, 0.000369078451F, 8.84172841e-05F, 1.85367371e-05F, 3.39767303e-06F, 5.4404228e-07F,
       7.60496022e-08F, 0}};
  const F32 a = min(opaque_bound((lanes - 1) * interval), magnitude_of(x));
  const F32 place = a * (1 / interval), rounded = place + rounder, distance = place - (rounded - rounder);
  const auto of_interval = [&](size_t i) OPFIT_LAMBDA {
    return F32(_mm512_permutexvar_ps(as<__m512i>(rounded), coefficients[i]));
  };
  F32 probability = of_interval(0);
  OPFIT_UNROLL
  for (size_t i = 1; i < 5; ++i) probability = multiply_add(probability, distance, of_interval(i));
  return multiply_add(-a, probability, max(x, opaque_bound(0)));
}
#else
// max(x, 0) - |x| * P(Z > |x|) for a standard normal Z. From 7 on, the second term is under 1e-11 and left out.
OPFIT_INLINE F32 gelu_of(F32 x) {
  // A minimax fit of log2 P(Z > a) for a up to 7, weighted by that probability.
  constexpr float coefficients[] = {
      1.08705496e-07F, -2.96714245e-06F, 3.12706039e-05F, -0.000133369769F, -0.000276072126F,
      0.00724390172F,  -0.0526119354F,   -0.459175335F,   -1.15110816F,     -1};
  const F32 magnitude = magnitude_of(x), a = magnitude < 7 ? magnitude : F32{};
  return multiply_add(-a, exp2_of(polynomial(coefficients, a)), max(x, opaque_bound(0)));
}
#endif

// (1 + tanh(u)) / 2 is the logistic function of 2u.
OPFIT_INLINE F32 approximate_gelu_of(F32 x) {
  constexpr float slope = 1.59576912F;  // 2 * sqrt(2 / pi)
  return x * logistic_of(x * multiply_add(x * x, splat<F32>(0.044715F * slope), splat<F32>(slope)));
}

}  // namespace opfit::kernels::OPFIT_ISA
