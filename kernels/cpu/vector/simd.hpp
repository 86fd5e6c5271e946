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
//   any_lacks(x, bits)             whether any lane has none of those bits, which exclude the sign
//   widen_to_words(from)           one unsigned byte for each 16-bit lane
//   widen_bytes(from)              the same for 32-bit lanes
//   saturate_to_bytes(a, b, c, d)  the lanes of a, b, c and d in turn, as int8
//   ByteDot                        the CPU's best way to add products of 8-bit values to 32-bit lanes
//   NibbleDot                      the same for up to eight steps of four int8 inputs, by weights from 0 to 15
//   interleave(a, b, c, d, to)     one byte of each in every lane; to[i] takes the i-th four of every 16 bytes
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

// Stores from one byte to all of them.
template <class V>
OPFIT_INLINE void store_first(void* to, V value, size_t bytes) {
  if (bytes == sizeof value) [[likely]]
    return store(to, value);
#if defined(__AVX512BW__)
  const uint64_t mask = (uint64_t{1} << bytes) - 1;
  if constexpr (sizeof value == 16) _mm_mask_storeu_epi8(to, mask, as<__m128i>(value));
  if constexpr (sizeof value == 32) _mm256_mask_storeu_epi8(to, mask, as<__m256i>(value));
  if constexpr (sizeof value == 64) _mm512_mask_storeu_epi8(to, mask, as<__m512i>(value));
#else
  [](void* at, V copy, size_t count) __attribute__((noinline)) { copy_short<sizeof copy>(at, &copy, count); }
  (to, value, bytes);
#endif
}

// Of four vectors of numbers with 16 fraction bits: rounded down, and saturated. This undoes `interleave`'s order.
OPFIT_INLINE I8 whole_parts_of_interleaved(const I32 (&x)[4]) {
#if OPFIT_VECTOR_BYTES == 64
  const auto words = [&](size_t i) {
    return as<__m512i>(
        I16(__builtin_shufflevector(as<I16>(x[i]), as<I16>(x[i + 1]), 1, 3, 5, 7, 33, 35, 37, 39, 9, 11, 13, 15, 41, 43,
                                    45, 47, 17, 19, 21, 23, 49, 51, 53, 55, 25, 27, 29, 31, 57, 59, 61, 63)));
  };
  return as<I8>(_mm512_packs_epi16(words(0), words(2)));
#elif OPFIT_VECTOR_BYTES == 32
  const auto words = [&](size_t i) { return _mm256_packs_epi32(raw(x[i] >> 16), raw(x[i + 1] >> 16)); };
  return as<I8>(_mm256_packs_epi16(words(0), words(2)));
#else
  return saturate_to_bytes(x[0] >> 16, x[1] >> 16, x[2] >> 16, x[3] >> 16);
#endif
}

// The same for the lanes of each vector in turn.
OPFIT_INLINE I8 whole_parts(const I32 (&x)[4]) {
#if OPFIT_VECTOR_BYTES == 64
  return as<I8>(transposed(as<__m512i>(whole_parts_of_interleaved(x))));
#else
  return saturate_to_bytes(x[0] >> 16, x[1] >> 16, x[2] >> 16, x[3] >> 16);
#endif
}

// The low half of each lane has the least of the four fractions.
OPFIT_INLINE I32 least_fractions(const I32 (&x)[4]) {
  const auto of = [&](size_t i) OPFIT_LAMBDA { return as<Vector<uint16_t>>(x[i]); };
  return as<I32>(min(min(of(0), of(1)), min(of(2), of(3))));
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
