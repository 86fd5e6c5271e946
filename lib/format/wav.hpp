#pragma once

#include <vector>

#include "base/bytes.hpp"

namespace opfit {

struct Sound {
  uint32_t rate = 0;
  std::vector<float> samples;  // from -1 to 1, and the mean of all channels
};

bool is_wav(const Bytes& file);

// Integer samples of 8 to 32 bits, or floats. A compressed or truncated file is an Error.
Sound read_wav(const Bytes& file);

}  // namespace opfit
