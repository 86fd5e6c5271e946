// The vector types: GCC's and Clang's own, which have the arithmetic operators, comparisons and ?: built in.
#pragma once

#include <cstddef>
#include <cstdint>

#define OPFIT_INLINE [[gnu::always_inline]] inline
#define OPFIT_LAMBDA __attribute__((always_inline))
// Unrolling a loop over an array of vectors early is what lets the array live in registers.
#define OPFIT_UNROLL _Pragma("GCC unroll 32")

namespace opfit::kernels::OPFIT_ISA {

template <class T, size_t Lanes>
struct VectorOf {
  using Type [[gnu::vector_size(Lanes * sizeof(T))]] = T;
};

template <class T, size_t Lanes = OPFIT_VECTOR_BYTES / sizeof(T)>
using Vector = typename VectorOf<T, Lanes>::Type;

using F32 = Vector<float>;
using I32 = Vector<int32_t>;
using I16 = Vector<int16_t>;
using I8 = Vector<int8_t>;

inline constexpr size_t lanes = OPFIT_VECTOR_BYTES / 4;

template <class To, class From>
OPFIT_INLINE To as(From value) {
  return __builtin_bit_cast(To, value);
}

template <class V>
OPFIT_INLINE V load(const void* from) {
  V value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class V>
OPFIT_INLINE void store(void* to, V value) {
  __builtin_memcpy(to, &value, sizeof value);
}

template <class V, class T>
OPFIT_INLINE V splat(T value) {
  return value - V{};  // Unlike a sum, this keeps the sign of a zero and so compiles to nothing.
}

template <class V, size_t Count>
OPFIT_INLINE void fill(V (&values)[Count], V value) {
  OPFIT_UNROLL
  for (size_t i = 0; i < Count; ++i) values[i] = value;
}

// Keeps GCC from moving the computation of a vector into its uses, which repeats loads or runs out of registers.
template <class V>
OPFIT_INLINE V in_register(V value) {
#if defined(__x86_64__) && !defined(__clang__) && !defined(OPFIT_EMULATED)
  asm("" : "+v"(value));
#endif
  return value;
}

// As std::max and std::min, for vectors too: the first argument wins if either is NaN.
template <class V>
OPFIT_INLINE V max(V a, V b) {
  return a < b ? b : a;
}

template <class V>
OPFIT_INLINE V min(V a, V b) {
  return b < a ? b : a;
}

template <class V>
OPFIT_INLINE V clamp(V x, V low, V high) {
  return min(max(x, low), high);
}

// Copies fewer than `Limit` bytes, a power of two, without a call.
template <size_t Limit>
OPFIT_INLINE void copy_short(void* to, const void* from, size_t bytes) {
  size_t done = 0;
  OPFIT_UNROLL
  for (size_t piece = Limit / 2; piece > 0; piece /= 2) {
    if ((bytes & piece) == 0) continue;
    __builtin_memcpy(static_cast<char*>(to) + done, static_cast<const char*>(from) + done, piece);
    done += piece;
  }
}

}  // namespace opfit::kernels::OPFIT_ISA
