#pragma once

#include <smmintrin.h>

#include "kernels/cpu/vector/x86.hpp"

namespace opfit::kernels::OPFIT_ISA {

inline constexpr size_t registers = 16;

OPFIT_INLINE __m128i raw(I32 x) { return as<__m128i>(x); }

inline U64 multiply_even_lanes(I32 a, I32 b) { return as<U64>(_mm_mul_epi32(raw(a), raw(b))); }
inline I32 multiply_pairs(I32 a, I32 b) { return as<I32>(_mm_madd_epi16(raw(a), raw(b))); }
inline I16 multiply_byte_pairs(I32 a, I32 b) { return as<I16>(_mm_maddubs_epi16(raw(a), raw(b))); }
inline I32 blend_even_and_odd(I32 even, I32 odd) { return as<I32>(_mm_blend_epi16(raw(even), raw(odd), 0xCC)); }

OPFIT_INLINE F32 multiply_add(F32 a, F32 b, F32 c) { return a * b + c; }

// SSE shifts all lanes alike, so this shifts four times and keeps one lane of each.
OPFIT_INLINE I32 shift_right(I32 x, I32 bits) {
  const auto by = [&](int lane) { return raw(x >> bits[lane]); };
  return as<I32>(_mm_blend_epi16(_mm_blend_epi16(by(0), by(1), 0x0C), _mm_blend_epi16(by(2), by(3), 0xC0), 0xF0));
}

OPFIT_INLINE F32 square_root(F32 x) { return _mm_sqrt_ps(x); }
OPFIT_INLINE I32 truncate(F32 x) { return as<I32>(_mm_cvttps_epi32(x)); }

OPFIT_INLINE bool any_negative(I32 x) { return _mm_movemask_ps(as<__m128>(x)) != 0; }

OPFIT_INLINE bool any_lacks(I32 x, int32_t bits) { return any_negative((x & bits) - 1); }
OPFIT_INLINE I16 widen_to_words(const uint8_t* from) {
  return as<I16>(_mm_cvtepu8_epi16(_mm_cvtsi64_si128(load<int64_t>(from))));
}

OPFIT_INLINE I32 widen_bytes(const uint8_t* from) {
  return as<I32>(_mm_cvtepu8_epi32(_mm_cvtsi32_si128(load<int32_t>(from))));
}

OPFIT_INLINE void interleave(I8 a, I8 b, I8 c, I8 d, I32 (&to)[4]) {
  const __m128i p = as<__m128i>(a), q = as<__m128i>(b), r = as<__m128i>(c), s = as<__m128i>(d);
  const __m128i ab[] = {_mm_unpacklo_epi8(p, q), _mm_unpackhi_epi8(p, q)};
  const __m128i cd[] = {_mm_unpacklo_epi8(r, s), _mm_unpackhi_epi8(r, s)};
  for (size_t i = 0; i < 2; ++i) {
    to[2 * i] = as<I32>(_mm_unpacklo_epi16(ab[i], cd[i]));
    to[2 * i + 1] = as<I32>(_mm_unpackhi_epi16(ab[i], cd[i]));
  }
}

OPFIT_INLINE I8 saturate_to_bytes(I32 a, I32 b, I32 c, I32 d) {
  return as<I8>(_mm_packs_epi16(_mm_packs_epi32(raw(a), raw(b)), _mm_packs_epi32(raw(c), raw(d))));
}

}  // namespace opfit::kernels::OPFIT_ISA
