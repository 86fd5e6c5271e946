#pragma once

#include <array>

namespace opfit::kernels {

struct Box {
  float top;
  float left;
  float bottom;
  float right;
};

// All three arguments are y, x, height and width.
Box decode_box(const float* encoding, const float* anchor, const std::array<float, 4>& scales);

}  // namespace opfit::kernels
