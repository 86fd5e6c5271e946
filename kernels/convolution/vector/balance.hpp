// What balancing weights and balancing inputs have in common.
#pragma once

#include "kernels/cpu/vector/simd.hpp"

namespace opfit::kernels::OPFIT_ISA {

// Of every three products in a sum, the first two make a pair.
inline constexpr size_t triple = 3;

// Sums of squares outside this range may have lost digits.
inline constexpr float least_squares = 0x1p-100F, most_squares = 0x1p100F;

// A power of two within a factor of 1.5 of the square root. `Bits` is an integer type of the argument's shape.
template <class Bits, class T>
OPFIT_INLINE T rough_root(T square) {
  return as<T>(((as<Bits>(square) >> 24) + 64) << 23);
}

}  // namespace opfit::kernels::OPFIT_ISA
