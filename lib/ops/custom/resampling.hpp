#pragma once

#include <array>

#include "ir/graph.hpp"

namespace opfit::ops {

// The four input positions that ResizeBicubic blends for one output position, along one axis.
struct CubicTaps {
  std::array<Dim, 4> places;
  std::array<float, 4> weights;
};

std::vector<CubicTaps> cubic_taps(Dim input, Dim output, const Options& options);

}  // namespace opfit::ops
