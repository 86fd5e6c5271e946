// Loops over one row of floats.
#pragma once

#include "kernels/cpu/vector/simd.hpp"

namespace opfit::kernels::OPFIT_ISA {

template <class Combine>
OPFIT_INLINE float fold_lanes(F32 x, Combine combine) {
  Vector<float, 4> fours[lanes / 4];
  store(fours, x);
  OPFIT_UNROLL
  for (size_t k = 1; k < lanes / 4; ++k) fours[0] = combine(fours[0], fours[k]);
  return combine(combine(fours[0][0], fours[0][1]), combine(fours[0][2], fours[0][3]));
}

// `combine` takes vectors and floats. Combining with `start` twice must be the same as once.
template <class Combine>
OPFIT_INLINE float fold_row(const float* row, size_t depth, float start, Combine combine) {
  constexpr size_t chains = 4;  // They hide the latency.
  float result = start;
  size_t i = 0;
  if (depth >= lanes) {
    F32 partial[chains];
    fill(partial, splat<F32>(start));
    for (; i + chains * lanes <= depth; i += chains * lanes) {
      OPFIT_UNROLL
      for (size_t k = 0; k < chains; ++k) partial[k] = combine(partial[k], load<F32>(row + i + k * lanes));
    }
    for (; i + lanes <= depth; i += lanes) partial[0] = combine(partial[0], load<F32>(row + i));
    result = fold_lanes(combine(combine(partial[0], partial[1]), combine(partial[2], partial[3])), combine);
  }
  for (; i < depth; ++i) result = combine(result, row[i]);
  return result;
}

inline constexpr auto sum_of = [](auto a, auto b) { return a + b; };
inline constexpr auto larger_of = [](auto a, auto b) { return max(a, b); };
inline constexpr auto smaller_of = [](auto a, auto b) { return min(a, b); };

// `out` may be `in`.
template <class Function>
OPFIT_INLINE void map_row(const float* in, size_t depth, float* out, Function function) {
  if (depth < lanes) {
    for (size_t i = 0; i < depth; ++i) out[i] = function(in[i]);
    return;
  }
  const size_t last = depth - lanes;
  const F32 end = function(load<F32>(in + last));
  for (size_t i = 0; i < last; i += lanes) store(out + i, function(load<F32>(in + i)));
  store(out + last, end);
}

}  // namespace opfit::kernels::OPFIT_ISA
