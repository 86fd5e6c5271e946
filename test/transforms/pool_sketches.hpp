#pragma once

#include "support/sketch.hpp"

namespace opfit::test {

inline Settings pool_window(Dim height, Dim width, Dim stride_h, Dim stride_w, Padding padding = Padding::SAME) {
  return {{opt::filter_height, height},
          {opt::filter_width, width},
          {opt::stride_h, stride_h},
          {opt::stride_w, stride_w},
          {opt::padding, padding}};
}

// The maxima and their positions, of a new input.
inline Tensors argmax_pool(Sketch& sketch, const Type& input, const Settings& settings, DType indices = DType::INT64) {
  return sketch.custom("MaxPoolWithArgmax", Options("ArgmaxPoolOptions", settings), {sketch.input(input)},
                       {{}, indices});
}

}  // namespace opfit::test
