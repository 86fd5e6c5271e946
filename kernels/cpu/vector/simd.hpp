// The SIMD operations that the compiler's vector extensions lack. Each header in isa/ defines:
//
//   registers                      how many vector registers there are
//   multiply_add(a, b, c)          a * b + c, fused where the CPU can
//   shift_right(x, bits)           arithmetic, by 0..31 bits in each lane
//   high_product(x, m, rounding)   x * m / 2^31 for m >= 0
//   product_rounding(nearest)      its last argument: down, or to nearest with halves upward
//   truncate(x)                    to int32; a float out of range saturates, or gives INT32_MIN
//   any_negative(x)                whether any lane is
//   widen_bytes(from)              one unsigned byte for each 32-bit lane
//   saturate_to_bytes(a, b, c, d)  the lanes of a, b, c and d in turn, as int8
//   ByteDot                        the CPU's best way to add products of 8-bit values to 32-bit lanes
//   store_interleaved(to, a, b, c, d)  one byte of each in turn; only where ByteDot takes four bytes
#pragma once

#if defined(__aarch64__) && !defined(OPFIT_EMULATED)
#include "kernels/cpu/vector/isa/neon.hpp"
#elif OPFIT_VECTOR_BYTES == 64
#include "kernels/cpu/vector/isa/avx512.hpp"
#elif OPFIT_VECTOR_BYTES == 32
#include "kernels/cpu/vector/isa/avx2.hpp"
#else
#include "kernels/cpu/vector/isa/sse4.hpp"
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
