#pragma once

#include <algorithm>

#include "rewrite/builder.hpp"

namespace opfit::transforms {

// For each output position along one axis: the two inputs that it blends, and the upper one's share of `one`.
struct BilinearTaps {
  static constexpr Dim one = 1 << 10;
  Integers lower;
  Integers upper;
  Integers fractions;
};

// Imitates the int8 reference kernel, which rounds positions to 10 fraction bits. That is enough to change the result.
inline BilinearTaps int8_bilinear_taps(Dim input, Dim output, const Options& options) {
  constexpr Dim one = BilinearTaps::one;
  require(output <= largest_new_constant, "the size ", output, " is too large");
  const Dim corner = options[opt::align_corners] && output > 1 ? 1 : 0;
  const Dim step = (one * (input - corner) + (output - corner) / 2) / (output - corner);
  const Dim start = options[opt::half_pixel_centers] ? step / 2 - one / 2 : 0;
  BilinearTaps taps;
  for (Dim i = 0; i < output; ++i) {
    const Dim position = std::clamp<Dim>(start + i * step, 0, (input - 1) * one);
    taps.lower.push_back(position / one);
    taps.upper.push_back(ceil_div(position, one));
    taps.fractions.push_back(position % one);
  }
  return taps;
}

}  // namespace opfit::transforms
