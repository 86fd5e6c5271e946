#pragma once

#include <cstdint>
#include <vector>

namespace opfit {

// How a photo gets the input's proportions.
enum class PhotoFit : uint8_t { stretch, crop, letterbox };

// A pixel value p from 0 to 255 becomes (p - mean) / deviation. Each has one value, one for each channel, or none.
struct Normalization {
  std::vector<double> mean;
  std::vector<double> deviation;
  PhotoFit fit = PhotoFit::stretch;  // these two are for photo files alone
  bool is_bgr = false;

  bool empty() const { return mean.empty() && deviation.empty(); }
};

}  // namespace opfit
