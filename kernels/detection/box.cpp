#include "kernels/detection/box.hpp"

#include <cmath>

namespace opfit::kernels {

Box decode_box(const float* encoding, const float* anchor, const std::array<float, 4>& scales) {
  const auto offset = [&](int field) { return double{encoding[field]} / scales[field]; };
  const auto centre = [&](int axis) { return static_cast<float>(offset(axis) * anchor[axis + 2] + anchor[axis]); };
  const auto reach = [&](int axis) { return static_cast<float>(0.5 * std::exp(offset(axis + 2)) * anchor[axis + 2]); };
  const float half_height = reach(0);
  const float half_width = reach(1);
  return {centre(0) - half_height, centre(1) - half_width, centre(0) + half_height, centre(1) + half_width};
}

}  // namespace opfit::kernels
