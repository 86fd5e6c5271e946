#pragma once

#include <smmintrin.h>

#include "kernels/cpu/vector/isa/x86.hpp"

namespace opfit::kernels::OPFIT_ISA {

inline constexpr size_t registers = 16;

OPFIT_INLINE __m128i raw(I32 x) { return as<__m128i>(x); }

inline U64 multiply_even_lanes(I32 a, I32 b) { return as<U64>(_mm_mul_epi32(raw(a), raw(b))); }
inline I32 multiply_pairs(I32 a, I32 b) { return as<I32>(_mm_madd_epi16(raw(a), raw(b))); }
inline I32 blend_even_and_odd(I32 even, I32 odd) { return as<I32>(_mm_blend_epi16(raw(even), raw(odd), 0xCC)); }

OPFIT_INLINE F32 multiply_add(F32 a, F32 b, F32 c) { return a * b + c; }

// SSE shifts all lanes alike, so this shifts four times and keeps one lane of each.
OPFIT_INLINE I32 shift_right(I32 x, I32 bits) {
  const auto by = [&](int lane) { return raw(x >> bits[lane]); };
  return as<I32>(_mm_blend_epi16(_mm_blend_epi16(by(0), by(1), 0x0C), _mm_blend_epi16(by(2), by(3), 0xC0), 0xF0));
}

OPFIT_INLINE I8 halve_to_bytes(I32 a, I32 b, I32 c, I32 d, I16 k) {
  const auto halve = [k](I32 x, I32 y) {
    const __m128i sums = _mm_adds_epi16(_mm_packs_epi32(raw(x), raw(y)), raw(as<I32>(k)));
    return as<__m128i>(as<I16>(sums) >> 1);
  };
  return as<I8>(_mm_packs_epi16(halve(a, b), halve(c, d)));
}

using ByteDot = PairDot;

}  // namespace opfit::kernels::OPFIT_ISA
