// Code that SSE4, AVX2 and AVX-512 share, built on a few operations that each defines at its own width.
#pragma once

#include "kernels/cpu/vector/types.hpp"

namespace opfit::kernels::OPFIT_ISA {

using U64 = Vector<uint64_t>;

inline U64 multiply_even_lanes(I32 a, I32 b);
inline I32 blend_even_and_odd(I32 even, I32 odd);
inline I32 multiply_pairs(I32 a, I32 b);
// In these two, the bytes of `a` are unsigned and those of `b` signed.
inline I16 multiply_byte_pairs(I32 a, I32 b);
#if defined(OPFIT_BYTE_DOT)
inline I32 add_byte_products(I32 sum, I32 a, I32 b);
#endif

using ProductRounding = U64;

OPFIT_INLINE ProductRounding product_rounding(bool nearest) { return splat<U64>(uint64_t{nearest} << 30); }

OPFIT_INLINE I32 high_product(I32 x, I32 m, ProductRounding half) {
  const U64 even = multiply_even_lanes(x, m) + half;
  const U64 odd = multiply_even_lanes(as<I32>(as<U64>(x) >> 32), as<I32>(as<U64>(m) >> 32)) + half;
  return blend_even_and_odd(as<I32>(even >> 31), as<I32>(odd + odd));
}

#if defined(OPFIT_BYTE_DOT)
struct ByteDot {
  using Input = uint8_t;
  using Weight = int8_t;
  using Sum = I32;
  static constexpr size_t depth = 4;

  OPFIT_INLINE static I32 inputs(const Input* from) { return splat<I32>(load<int32_t>(from)); }
  OPFIT_INLINE static I32 weights(const Weight* from) { return load<I32>(from); }
  OPFIT_INLINE static Sum add(Sum sum, I32 x, I32 w) { return add_byte_products(sum, x, w); }
};

struct NibbleDot {
  using Sum = I32;

  OPFIT_INLINE static Sum start(I32 total) { return total; }
  OPFIT_INLINE static Sum add(Sum sum, I32 x, I32 w) { return add_byte_products(sum, w, x); }
  OPFIT_INLINE static I32 finish(I32 /*total*/, Sum sum) { return sum; }
};
#else
// Both operands are widened beforehand, because the only byte multiply before VNNI, pmaddubsw, saturates.
struct ByteDot {
  using Input = int16_t;
  using Weight = int16_t;
  using Sum = I32;
  static constexpr size_t depth = 2;

  OPFIT_INLINE static I32 inputs(const Input* from) { return splat<I32>(load<int32_t>(from)); }
  OPFIT_INLINE static I32 weights(const Weight* from) { return load<I32>(from); }
  OPFIT_INLINE static Sum add(Sum sum, I32 x, I32 w) { return sum + in_register(multiply_pairs(x, w)); }
};

// Sixteen such products fit an int16.
struct NibbleDot {
  using Sum = I16;

  OPFIT_INLINE static Sum start(I32 /*total*/) { return Sum{}; }
  OPFIT_INLINE static Sum add(Sum sum, I32 x, I32 w) { return in_register(sum + multiply_byte_pairs(w, x)); }
  OPFIT_INLINE static I32 finish(I32 total, Sum sum) {
    return total + multiply_pairs(as<I32>(sum), splat<I32>(0x00010001));
  }
};
#endif

}  // namespace opfit::kernels::OPFIT_ISA
