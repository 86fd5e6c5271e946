#pragma once

#include <arm_neon.h>

#include "kernels/cpu/vector/types.hpp"

namespace opfit::kernels::OPFIT_ISA {

inline constexpr size_t registers = 32;

OPFIT_INLINE F32 multiply_add(F32 a, F32 b, F32 c) { return vfmaq_f32(c, a, b); }

OPFIT_INLINE I32 shift_right(I32 x, I32 bits) { return x >> bits; }

using ProductRounding = bool;

OPFIT_INLINE ProductRounding product_rounding(bool nearest) { return nearest; }

OPFIT_INLINE I32 high_product(I32 x, I32 m, ProductRounding nearest) {
  return nearest ? vqrdmulhq_s32(x, m) : vqdmulhq_s32(x, m);
}

OPFIT_INLINE I32 truncate(F32 x) { return vcvtq_s32_f32(x); }

OPFIT_INLINE bool any_negative(I32 x) { return vminvq_s32(x) < 0; }

OPFIT_INLINE I16 widen_to_words(const uint8_t* from) { return as<I16>(vmovl_u8(vld1_u8(from))); }

OPFIT_INLINE I32 widen_bytes(const uint8_t* from) {
  return as<I32>(vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(load<uint32_t>(from))))));
}

OPFIT_INLINE I8 saturate_to_bytes(I32 a, I32 b, I32 c, I32 d) {
  const auto words = [](I32 x, I32 y) { return vqmovn_high_s32(vqmovn_s32(x), y); };
  return vqmovn_high_s16(vqmovn_s16(words(a, b)), words(c, d));
}

#if defined(OPFIT_BYTE_DOT)
OPFIT_INLINE void store_interleaved(int32_t* to, I8 a, I8 b, I8 c, I8 d) {
  vst4q_s8(reinterpret_cast<int8_t*>(to), int8x16x4_t{{a, b, c, d}});
}

struct ByteDot {
  using Input = int8_t;
  using Weight = int8_t;
  using Sum = I32;
  static constexpr size_t depth = 4;

  OPFIT_INLINE static I8 inputs(const Input* from) { return as<I8>(splat<I32>(load<int32_t>(from))); }
  OPFIT_INLINE static I8 weights(const Weight* from) { return load<I8>(from); }
  OPFIT_INLINE static Sum add(Sum sum, I8 x, I8 w) { return vdotq_s32(sum, x, w); }
};
#else
struct ByteDot {
  using Input = int16_t;
  using Weight = int16_t;
  using Sum = I32;
  static constexpr size_t depth = 1;

  OPFIT_INLINE static int16x4_t inputs(const Input* from) { return vld1_dup_s16(from); }
  OPFIT_INLINE static int16x4_t weights(const Weight* from) { return vld1_s16(from); }
  OPFIT_INLINE static Sum add(Sum sum, int16x4_t x, int16x4_t w) { return vmlal_s16(sum, x, w); }
};
#endif

}  // namespace opfit::kernels::OPFIT_ISA
