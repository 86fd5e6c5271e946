// Row-wise addition, shared by ADD_N, CUMSUM and SEGMENT_SUM.
#pragma once

#include <algorithm>

#include "ops/math/elementwise.hpp"

namespace opfit::ops {

// `out` may be `a`.
using AddRows = void (*)(const std::byte* a, const std::byte* b, size_t bytes, std::byte* out);

inline AddRows row_adder(DType dtype) {
  return dispatch<float, int32_t, int64_t>(dtype, []<class T>(T) -> AddRows {
    return [](const std::byte* a, const std::byte* b, size_t bytes, std::byte* out) {
      std::transform(reinterpret_cast<const T*>(a), reinterpret_cast<const T*>(a + bytes),
                     reinterpret_cast<const T*>(b), reinterpret_cast<T*>(out), wrapping<std::plus<>, T>);
    };
  });
}

inline size_t bytes_after_axis(const Operand& operand, int axis) {
  return operand.shape().elements(axis + 1, operand.rank()) * element_size(operand.dtype());
}

}  // namespace opfit::ops
