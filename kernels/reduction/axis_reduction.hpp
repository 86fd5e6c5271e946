// Sum, arg-max and arg-min along the middle axis of an array laid out as [outer][length][inner].
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/thread_pool.hpp"
#include "kernels/movement/vector_kernels.hpp"

namespace opfit::kernels {

struct AxisShape {
  size_t outer;
  size_t length;
  size_t inner;
};

// 8-bit values are added in 32 bits.
inline constexpr size_t longest_summed_axis = INT32_MAX / 256;

// Adds in the order of the axis. For float to float, and for int8_t and uint8_t to int64_t.
template <class T, class Total>
void sum_along(AxisShape shape, const T* input, Total* totals, ThreadPool& pool);

struct ArgExtreme {
  AxisShape shape;  // `length` is from 1 to INT32_MAX.
  bool largest;
  bool wide_indices;  // int64_t rather than int32_t.
};

// The index of each line's largest or smallest value. A tie gives the first index. For float, int8_t, uint8_t and
// int32_t.
template <class T>
void arg_extreme_along(const ArgExtreme& job, const MovementKernels* vector, const T* input, void* indices,
                       ThreadPool& pool);

}  // namespace opfit::kernels
