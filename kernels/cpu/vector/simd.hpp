// The SIMD operations that the compiler's vector extensions lack. Each instruction set's header defines:
//
//   registers                      how many vector registers there are
//   multiply_add(a, b, c)          a * b + c, fused where the CPU can
//   shift_right(x, bits)           arithmetic, by 0..31 bits in each lane
//   high_product(x, m, rounding)   x * m / 2^31 for m >= 0
//   product_rounding(nearest)      its last argument: down, or to nearest with halves upward
//   square_root(x)                 correctly rounded
//   truncate(x)                    to int32; a float out of range saturates, or gives INT32_MIN
//   any_negative(x)                whether any lane is
//   widen_to_words(from)           one unsigned byte for each 16-bit lane
//   widen_bytes(from)              the same for 32-bit lanes
//   saturate_to_bytes(a, b, c, d)  the lanes of a, b, c and d in turn, as int8
//   ByteDot                        the CPU's best way to add products of 8-bit values to 32-bit lanes
//   NibbleDot                      the same for up to eight steps of four int8 inputs, by weights from 0 to 15
//   store_interleaved(to, a, b, c, d)  one byte of each in turn; only where ByteDot takes four bytes
#pragma once

#if defined(__aarch64__) && !defined(OPFIT_EMULATED)
#include "kernels/cpu/vector/neon.hpp"
#elif OPFIT_VECTOR_BYTES == 64
#include "kernels/cpu/vector/avx512.hpp"
#elif OPFIT_VECTOR_BYTES == 32
#include "kernels/cpu/vector/avx2.hpp"
#else
#include "kernels/cpu/vector/sse4.hpp"
#endif

namespace opfit::kernels::OPFIT_ISA {

// Stores fewer bytes than the vector has.
#if defined(__AVX512BW__)
template <class V>
OPFIT_INLINE void store_first(void* to, V value, size_t bytes) {
  const uint64_t mask = (uint64_t{1} << bytes) - 1;
  if constexpr (sizeof value == 16) _mm_mask_storeu_epi8(to, mask, as<__m128i>(value));
  if constexpr (sizeof value == 32) _mm256_mask_storeu_epi8(to, mask, as<__m256i>(value));
  if constexpr (sizeof value == 64) _mm512_mask_storeu_epi8(to, mask, as<__m512i>(value));
}
#else
template <class V>
[[gnu::noinline]] void store_first(void* to, V value, size_t bytes) {
  copy_short<sizeof value>(to, &value, bytes);
}
#endif

// Four vectors of numbers with 16 fraction bits.
struct SplitNumbers {
  I8 whole;  // Rounded down, and saturated.
  bool has_small_fraction;
};

OPFIT_INLINE SplitNumbers split_numbers(const I32 (&x)[4], uint16_t small_below) {
#if defined(__AVX512BW__)
  const I16 even{0,  2,  4,  6,  8,  10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30,
                 32, 34, 36, 38, 40, 42, 44, 46, 48, 50, 52, 54, 56, 58, 60, 62};
  const auto halves = [&](size_t i, I16 which) {
    return _mm512_permutex2var_epi16(raw(x[i]), as<__m512i>(which), raw(x[i + 1]));
  };
  const __m512i whole = _mm512_packs_epi16(halves(0, even + 1), halves(2, even + 1));
  return {as<I8>(_mm512_permutexvar_epi64(__m512i{0, 2, 4, 6, 1, 3, 5, 7}, whole)),
          _mm512_cmplt_epu16_mask(_mm512_min_epu16(halves(0, even), halves(2, even)),
                                  as<__m512i>(splat<Vector<uint16_t>>(small_below))) != 0};
#else
  const auto halves = [&](size_t i) { return as<Vector<uint16_t>>(x[i]); };
  const I32 least = as<I32>(min(min(halves(0), halves(1)), min(halves(2), halves(3)))) & UINT16_MAX;
  return {saturate_to_bytes(x[0] >> 16, x[1] >> 16, x[2] >> 16, x[3] >> 16), any_negative(least - small_below)};
#endif
}

// A Dot multiplies `depth` consecutive inputs, the same in every lane, by each lane's `depth` weights.
struct FloatDot {
  using Input = float;
  using Weight = float;
  using Sum = F32;
  static constexpr size_t depth = 1;

  OPFIT_INLINE static F32 inputs(const Input* from) { return splat<F32>(*from); }
  OPFIT_INLINE static F32 weights(const Weight* from) { return load<F32>(from); }
  OPFIT_INLINE static Sum add(Sum sum, F32 x, F32 w) { return multiply_add(x, w, sum); }
};

}  // namespace opfit::kernels::OPFIT_ISA
