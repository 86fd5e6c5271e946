#pragma once

#include <vector>

namespace opfit {

// A pixel value p from 0 to 255 becomes (p - mean) / deviation. Each has one value, one for each channel, or none.
struct Normalization {
  std::vector<double> mean;
  std::vector<double> deviation;

  bool empty() const { return mean.empty() && deviation.empty(); }
};

}  // namespace opfit
