#pragma once

#include <cfloat>
#include <cmath>

#include "ir/graph.hpp"

namespace opfit {

// What the backend's floats hold, whatever type the file gives them. No rewrite may rely on more.
struct FloatFormat {
  DType dtype = DType::FLOAT32;
  float max = FLT_MAX;
  float min_normal = FLT_MIN;      // smaller values may be flushed to zero
  Dim max_integer = Dim{1} << 24;  // every integer up to this is exact

  static constexpr FloatFormat float16() { return {DType::FLOAT16, 65504, 0x1p-14F, 2048}; }

  bool is_narrow() const { return dtype != DType::FLOAT32; }
  // A value that never exceeds any data, including float32 data.
  float lowest() const { return is_narrow() ? -INFINITY : -max; }
  // Whether the tensor is a constant whose largest finite value would overflow, or be flushed to zero.
  bool loses(const Tensor& tensor) const;
};

}  // namespace opfit
