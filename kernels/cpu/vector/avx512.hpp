#pragma once

#if defined(OPFIT_EMULATED)
// The tests' stand-ins, for CPUs without AVX-512 or AMX.
#include "kernels/emulated_amx.hpp"
#include "kernels/emulated_avx512.hpp"
#else
// GCC 12 warns of the vectors that its own intrinsics leave undefined on purpose.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#include <immintrin.h>
#pragma GCC diagnostic pop
#endif

#include "kernels/cpu/vector/x86.hpp"

namespace opfit::kernels::OPFIT_ISA {

inline constexpr size_t registers = 32;

OPFIT_INLINE __m512i raw(I32 x) { return as<__m512i>(x); }

inline U64 multiply_even_lanes(I32 a, I32 b) { return as<U64>(_mm512_mul_epi32(raw(a), raw(b))); }
inline I32 multiply_pairs(I32 a, I32 b) { return as<I32>(_mm512_madd_epi16(raw(a), raw(b))); }
inline I16 multiply_byte_pairs(I32 a, I32 b) { return as<I16>(_mm512_maddubs_epi16(raw(a), raw(b))); }
inline I32 blend_even_and_odd(I32 even, I32 odd) {
  return as<I32>(_mm512_mask_blend_epi32(0xAAAA, raw(even), raw(odd)));
}

OPFIT_INLINE F32 multiply_add(F32 a, F32 b, F32 c) { return _mm512_fmadd_ps(a, b, c); }

OPFIT_INLINE I32 shift_right(I32 x, I32 bits) { return x >> bits; }

OPFIT_INLINE F32 square_root(F32 x) { return _mm512_sqrt_ps(x); }
OPFIT_INLINE I32 truncate(F32 x) { return as<I32>(_mm512_cvttps_epi32(x)); }

OPFIT_INLINE bool any_negative(I32 x) { return _mm512_movepi32_mask(raw(x)) != 0; }

OPFIT_INLINE bool any_lacks(I32 x, int32_t bits) {
  return _mm512_test_epi32_mask(raw(x), raw(splat<I32>(bits))) != 0xFFFF;
}
OPFIT_INLINE I16 widen_to_words(const uint8_t* from) { return as<I16>(_mm512_cvtepu8_epi16(load<__m256i>(from))); }

OPFIT_INLINE I32 widen_bytes(const uint8_t* from) { return as<I32>(_mm512_cvtepu8_epi32(load<__m128i>(from))); }

// Packing and unpacking work within 128 bits. This makes up for it.
OPFIT_INLINE __m512i transposed(__m512i x) {
  return _mm512_permutexvar_epi32(raw(I32{0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15}), x);
}

OPFIT_INLINE void interleave(I8 a, I8 b, I8 c, I8 d, I32 (&to)[4]) {
  const __m512i p = as<__m512i>(a), q = as<__m512i>(b), r = as<__m512i>(c), s = as<__m512i>(d);
  const __m512i ab[] = {_mm512_unpacklo_epi8(p, q), _mm512_unpackhi_epi8(p, q)};
  const __m512i cd[] = {_mm512_unpacklo_epi8(r, s), _mm512_unpackhi_epi8(r, s)};
  for (size_t i = 0; i < 2; ++i) {
    to[2 * i] = as<I32>(_mm512_unpacklo_epi16(ab[i], cd[i]));
    to[2 * i + 1] = as<I32>(_mm512_unpackhi_epi16(ab[i], cd[i]));
  }
}

OPFIT_INLINE I8 saturate_to_bytes(I32 a, I32 b, I32 c, I32 d) {
  const auto words = [](I32 x, I32 y) { return _mm512_packs_epi32(raw(x), raw(y)); };
  return as<I8>(transposed(_mm512_packs_epi16(words(a, b), words(c, d))));
}

#if defined(OPFIT_BYTE_DOT)
inline I32 add_byte_products(I32 sum, I32 a, I32 b) { return as<I32>(_mm512_dpbusd_epi32(raw(sum), raw(a), raw(b))); }
#endif

}  // namespace opfit::kernels::OPFIT_ISA
