#pragma once

#include <immintrin.h>

#include "kernels/cpu/vector/x86.hpp"

namespace opfit::kernels::OPFIT_ISA {

inline constexpr size_t registers = 16;

OPFIT_INLINE __m256i raw(I32 x) { return as<__m256i>(x); }

inline U64 multiply_even_lanes(I32 a, I32 b) { return as<U64>(_mm256_mul_epi32(raw(a), raw(b))); }
inline I32 multiply_pairs(I32 a, I32 b) { return as<I32>(_mm256_madd_epi16(raw(a), raw(b))); }
inline I16 multiply_byte_pairs(I32 a, I32 b) { return as<I16>(_mm256_maddubs_epi16(raw(a), raw(b))); }
inline I32 blend_even_and_odd(I32 even, I32 odd) { return as<I32>(_mm256_blend_epi32(raw(even), raw(odd), 0xAA)); }

OPFIT_INLINE F32 multiply_add(F32 a, F32 b, F32 c) { return _mm256_fmadd_ps(a, b, c); }

OPFIT_INLINE I32 shift_right(I32 x, I32 bits) { return x >> bits; }

OPFIT_INLINE F32 square_root(F32 x) { return _mm256_sqrt_ps(x); }
OPFIT_INLINE I32 truncate(F32 x) { return as<I32>(_mm256_cvttps_epi32(x)); }

OPFIT_INLINE bool any_negative(I32 x) { return _mm256_movemask_ps(as<__m256>(x)) != 0; }

OPFIT_INLINE bool any_lacks(I32 x, int32_t bits) { return any_negative((x & bits) - 1); }
OPFIT_INLINE I16 widen_to_words(const uint8_t* from) { return as<I16>(_mm256_cvtepu8_epi16(load<__m128i>(from))); }

OPFIT_INLINE I32 widen_bytes(const uint8_t* from) {
  return as<I32>(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(load<int64_t>(from))));
}

OPFIT_INLINE void interleave(I8 a, I8 b, I8 c, I8 d, I32 (&to)[4]) {
  const __m256i p = as<__m256i>(a), q = as<__m256i>(b), r = as<__m256i>(c), s = as<__m256i>(d);
  const __m256i ab[] = {_mm256_unpacklo_epi8(p, q), _mm256_unpackhi_epi8(p, q)};
  const __m256i cd[] = {_mm256_unpacklo_epi8(r, s), _mm256_unpackhi_epi8(r, s)};
  for (size_t i = 0; i < 2; ++i) {
    to[2 * i] = as<I32>(_mm256_unpacklo_epi16(ab[i], cd[i]));
    to[2 * i + 1] = as<I32>(_mm256_unpackhi_epi16(ab[i], cd[i]));
  }
}

OPFIT_INLINE I8 saturate_to_bytes(I32 a, I32 b, I32 c, I32 d) {
  const auto words = [](I32 x, I32 y) { return _mm256_packs_epi32(raw(x), raw(y)); };
  const I32 order{0, 4, 1, 5, 2, 6, 3, 7};  // Packing works within 128 bits.
  return as<I8>(_mm256_permutevar8x32_epi32(_mm256_packs_epi16(words(a, b), words(c, d)), raw(order)));
}

#if defined(OPFIT_BYTE_DOT)
inline I32 add_byte_products(I32 sum, I32 a, I32 b) {
  return as<I32>(_mm256_dpbusd_avx_epi32(raw(sum), raw(a), raw(b)));
}
#endif

}  // namespace opfit::kernels::OPFIT_ISA
