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

OPFIT_INLINE F32 square_root(F32 x) { return vsqrtq_f32(x); }
OPFIT_INLINE I32 truncate(F32 x) { return vcvtq_s32_f32(x); }

OPFIT_INLINE bool any_negative(I32 x) { return vminvq_s32(x) < 0; }

OPFIT_INLINE bool any_lacks(I32 x, int32_t bits) { return any_negative((x & bits) - 1); }
OPFIT_INLINE I16 widen_to_words(const uint8_t* from) { return as<I16>(vmovl_u8(vld1_u8(from))); }

OPFIT_INLINE I32 widen_bytes(const uint8_t* from) {
  return as<I32>(vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(load<uint32_t>(from))))));
}

OPFIT_INLINE void interleave(I8 a, I8 b, I8 c, I8 d, I32 (&to)[4]) {
  const int8x16x2_t ab = vzipq_s8(a, b), cd = vzipq_s8(c, d);
  for (size_t i = 0; i < 2; ++i) {
    to[2 * i] = as<I32>(vzip1q_s16(as<I16>(ab.val[i]), as<I16>(cd.val[i])));
    to[2 * i + 1] = as<I32>(vzip2q_s16(as<I16>(ab.val[i]), as<I16>(cd.val[i])));
  }
}

OPFIT_INLINE I8 saturate_to_bytes(I32 a, I32 b, I32 c, I32 d) {
  const auto words = [](I32 x, I32 y) { return vqmovn_high_s32(vqmovn_s32(x), y); };
  return vqmovn_high_s16(vqmovn_s16(words(a, b)), words(c, d));
}

#if defined(OPFIT_BYTE_DOT)
struct ByteDot {
  using Input = int8_t;
  using Weight = int8_t;
  using Sum = I32;
  static constexpr size_t depth = 4;

  OPFIT_INLINE static I8 inputs(const Input* from) { return as<I8>(splat<I32>(load<int32_t>(from))); }
  OPFIT_INLINE static I8 weights(const Weight* from) { return load<I8>(from); }
  OPFIT_INLINE static Sum add(Sum sum, I8 x, I8 w) { return vdotq_s32(sum, x, w); }

  // Does as much of `count` products as its longer steps cover, with fewer loads than `add`, and returns how many.
  template <size_t Panels, size_t Rows>
  OPFIT_INLINE static size_t add_many(Sum (&sums)[Panels][Rows], const Input* const (&rows)[Rows], size_t first,
                                      size_t count, const Weight* panels, size_t pitch) {
#if defined(__ARM_FEATURE_MATMUL_INT8)
    if constexpr (Rows % 2 == 0) return add_matrices(sums, rows, first, count, panels, pitch);
#endif
    constexpr size_t step = sizeof(I8);
    for (size_t i = first; i != first + count / step * step; i += step, panels += step * lanes) {
      I8 x[Rows];
      OPFIT_UNROLL
      for (size_t r = 0; r < Rows; ++r) x[r] = load<I8>(rows[r] + i);
      const auto add_lane = [&]<int Lane>() OPFIT_LAMBDA {
        OPFIT_UNROLL
        for (size_t p = 0; p < Panels; ++p) {
          const I8 w = weights(panels + p * pitch + Lane * sizeof(I8));
          OPFIT_UNROLL
          for (size_t r = 0; r < Rows; ++r) sums[p][r] = vdotq_laneq_s32(sums[p][r], w, x[r], Lane);
        }
      };
      add_lane.template operator()<0>();
      add_lane.template operator()<1>();
      add_lane.template operator()<2>();
      add_lane.template operator()<3>();
    }
    return count / step * step;
  }

#if defined(__ARM_FEATURE_MATMUL_INT8)
 private:
  // smmla sums two rows by two channels, so each pair of rows trades halves before and after.
  template <size_t Panels, size_t Rows>
  OPFIT_INLINE static void trade_halves(Sum (&sums)[Panels][Rows]) {
    OPFIT_UNROLL
    for (auto& panel : sums) {
      OPFIT_UNROLL
      for (size_t r = 0; r < Rows; r += 2) {
        const Sum upper = panel[r], lower = panel[r + 1];
        panel[r] = __builtin_shufflevector(upper, lower, 0, 1, 4, 5);
        panel[r + 1] = __builtin_shufflevector(upper, lower, 2, 3, 6, 7);
      }
    }
  }

  template <size_t Panels, size_t Rows>
  OPFIT_INLINE static size_t add_matrices(Sum (&sums)[Panels][Rows], const Input* const (&rows)[Rows], size_t first,
                                          size_t count, const Weight* panels, size_t pitch) {
    constexpr size_t step = 8;
    if (count < 2 * step) return 0;
    trade_halves(sums);
    for (size_t i = first; i != first + count / step * step; i += step, panels += step * lanes) {
      I8 x[Rows / 2];
      OPFIT_UNROLL
      for (size_t r = 0; r < Rows; r += 2) x[r / 2] = vcombine_s8(vld1_s8(rows[r] + i), vld1_s8(rows[r + 1] + i));
      OPFIT_UNROLL
      for (size_t p = 0; p < Panels; ++p) {
        const I32 early = load<I32>(panels + p * pitch), late = load<I32>(panels + p * pitch + sizeof(I32));
        const I8 left = as<I8>(vzip1q_s32(early, late)), right = as<I8>(vzip2q_s32(early, late));
        OPFIT_UNROLL
        for (size_t r = 0; r < Rows; r += 2) {
          sums[p][r] = vmmlaq_s32(sums[p][r], x[r / 2], left);
          sums[p][r + 1] = vmmlaq_s32(sums[p][r + 1], x[r / 2], right);
        }
      }
    }
    trade_halves(sums);
    return count / step * step;
  }
#endif
};

struct NibbleDot {
  using Sum = I32;

  OPFIT_INLINE static Sum start(I32 total) { return total; }
  OPFIT_INLINE static Sum add(Sum sum, I32 x, I32 w) { return vdotq_s32(sum, as<I8>(x), as<I8>(w)); }
  OPFIT_INLINE static I32 finish(I32 /*total*/, Sum sum) { return sum; }
};
#else
struct NibbleDot {
  using Sum = int16x8x2_t;

  OPFIT_INLINE static Sum start(I32 /*total*/) { return {}; }
  OPFIT_INLINE static Sum add(Sum sum, I32 x, I32 w) {
    return {{vmlal_s8(sum.val[0], vget_low_s8(as<I8>(x)), vget_low_s8(as<I8>(w))),
             vmlal_high_s8(sum.val[1], as<I8>(x), as<I8>(w))}};
  }
  OPFIT_INLINE static I32 finish(I32 total, Sum sum) { return vpadalq_s16(total, vpaddq_s16(sum.val[0], sum.val[1])); }
};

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
