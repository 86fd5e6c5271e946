#pragma once

#include <array>

#include "quantize/calibration.hpp"

namespace opfit::quantizer {

// How a tensor's values are spread over its observed range.
struct Histogram {
  Range range;
  std::array<uint64_t, 256> counts{};

  void add(std::span<const float> values);

  // The part of `needed` that gives int8 the least squared error, where an error by clipping counts `caution` times.
  Range best_range(const Range& needed, float caution) const;
};

// By tensor id, on the known samples.
std::vector<Histogram> observe_histograms(const Model& model, const Statistics& statistics,
                                          const Calibration& calibration);

}  // namespace opfit::quantizer
