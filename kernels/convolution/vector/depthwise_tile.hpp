// The sums of a square depthwise window for four neighbouring pixels. Their windows overlap, so each input is loaded
// once for all that cover it.
#pragma once

#include "kernels/cpu/vector/simd.hpp"

namespace opfit::kernels::OPFIT_ISA {

inline constexpr size_t tile_pixels = 4;

// A panel is a vector for each tap, and one more. input(panel, y, x) is an address.
template <size_t Size, size_t Step, size_t Panels, class Input>
OPFIT_INLINE void depthwise_tile(const float* panels, F32 (&sums)[Panels][tile_pixels], const Input& input) {
  OPFIT_UNROLL
  for (size_t p = 0; p < Panels; ++p) fill(sums[p], F32{});
  OPFIT_UNROLL
  for (size_t y = 0; y < Size; ++y) {
    OPFIT_UNROLL
    for (size_t p = 0; p < Panels; ++p) {
      F32 weights[Size];
      OPFIT_UNROLL
      for (size_t x = 0; x < Size; ++x)
        weights[x] = in_register(load<F32>(panels + (p * (Size * Size + 1) + y * Size + x) * lanes));
      OPFIT_UNROLL
      for (size_t x = 0; x < (tile_pixels - 1) * Step + Size; ++x) {
        const F32 value = in_register(load<F32>(input(p, y, x)));
        OPFIT_UNROLL
        for (size_t i = 0; i < tile_pixels; ++i)
          if (x >= i * Step && x < i * Step + Size) sums[p][i] = multiply_add(value, weights[x - i * Step], sums[p][i]);
      }
    }
  }
}

}  // namespace opfit::kernels::OPFIT_ISA
