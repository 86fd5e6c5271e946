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

OPFIT_INLINE I16 widen_to_words(const uint8_t* from) { return as<I16>(_mm256_cvtepu8_epi16(load<__m128i>(from))); }

OPFIT_INLINE I32 widen_bytes(const uint8_t* from) {
  return as<I32>(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(load<int64_t>(from))));
}

OPFIT_INLINE I8 saturate_to_bytes(I32 a, I32 b, I32 c, I32 d) {
  const auto words = [](I32 x, I32 y) { return _mm256_packs_epi32(raw(x), raw(y)); };
  const I32 order{0, 4, 1, 5, 2, 6, 3, 7};  // Packing works within 128 bits.
  return as<I8>(_mm256_permutevar8x32_epi32(_mm256_packs_epi16(words(a, b), words(c, d)), raw(order)));
}

#if defined(OPFIT_BYTE_DOT)
OPFIT_INLINE void store_interleaved(int32_t* to, I8 a, I8 b, I8 c, I8 d) {
  const I32 order{0, 2, 4, 6, 1, 3, 5, 7};  // Unpacking works within 128 bits.
  const auto spread = [&](I8 x) { return _mm256_permutevar8x32_epi32(as<__m256i>(x), raw(order)); };
  const auto store_pairs = [](int32_t* at, __m256i ab, __m256i cd) {
    store(at, _mm256_unpacklo_epi16(ab, cd));
    store(at + lanes, _mm256_unpackhi_epi16(ab, cd));
  };
  const __m256i p = spread(a), q = spread(b), r = spread(c), s = spread(d);
  store_pairs(to, _mm256_unpacklo_epi8(p, q), _mm256_unpacklo_epi8(r, s));
  store_pairs(to + 2 * lanes, _mm256_unpackhi_epi8(p, q), _mm256_unpackhi_epi8(r, s));
}

inline I32 add_byte_products(I32 sum, I32 a, I32 b) {
  return as<I32>(_mm256_dpbusd_avx_epi32(raw(sum), raw(a), raw(b)));
}
#endif

}  // namespace opfit::kernels::OPFIT_ISA
