// The AVX-512 intrinsics that the kernels use, in portable code from SIMDe.
#pragma once

#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_INLINE  // Inlined, these take minutes to compile.

#include <simde/x86/avx512/blend.h>
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/fmadd.h>
#include <simde/x86/avx512/madd.h>
#include <simde/x86/avx512/maddubs.h>
#include <simde/x86/avx512/mov_mask.h>
#include <simde/x86/avx512/mul.h>
#include <simde/x86/avx512/packs.h>
#include <simde/x86/avx512/permutexvar.h>
#include <simde/x86/avx512/sqrt.h>
#include <simde/x86/avx512/unpackhi.h>
#include <simde/x86/avx512/unpacklo.h>

// SIMDe 0.7.4 gives this alias the wrong number of parameters.
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16

// SIMDe 0.7.4 lacks these.
namespace opfit::emulated {

using Bytes [[gnu::vector_size(16)]] = unsigned char;
using Words [[gnu::vector_size(64)]] = int;

static inline Words widen(simde__m128i x) { return __builtin_convertvector(__builtin_bit_cast(Bytes, x), Words); }

static inline auto widen_to_halves(simde__m256i x) {
  using From [[gnu::vector_size(32)]] = unsigned char;
  using To [[gnu::vector_size(64)]] = short;
  return __builtin_convertvector(__builtin_bit_cast(From, x), To);
}

static inline Words truncate(simde__m512 x) {
  Words words{};
  for (int i = 0; i < 16; ++i) words[i] = __builtin_fabsf(x[i]) < 0x1p31F ? static_cast<int>(x[i]) : INT32_MIN;
  return words;
}

}  // namespace opfit::emulated

#define _mm512_cvtepu8_epi16 opfit::emulated::widen_to_halves
#define _mm512_cvtepu8_epi32 opfit::emulated::widen
#define _mm512_cvttps_epi32 opfit::emulated::truncate
