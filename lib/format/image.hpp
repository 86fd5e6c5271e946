#pragma once

#include <cstdint>
#include <cstring>

#include "base/bytes.hpp"
#include "ir/normalization.hpp"

namespace opfit {

// Rows of RGB pixels.
struct Image {
  size_t height = 0;
  size_t width = 0;
  size_t value_size = 1;  // in bytes: 2 for a 16-bit PNG
  std::vector<uint8_t> bytes;

  int value(size_t index) const {
    if (value_size == 1) return bytes[index];
    uint16_t wide = 0;
    std::memcpy(&wide, &bytes[2 * index], sizeof(wide));
    return wide;
  }
};

// Whether it starts as a JPEG, PNG, WebP or BMP does.
bool is_image(const Bytes& file);
bool is_16_bit_image(const Bytes& file);

// The photo, turned upright as its EXIF data say, and resized: bilinearly, and averaging when it shrinks. A size of 0
// keeps the photo's own. Grey is widened, and alpha is dropped. A file that lacks some of its pixels is an Error.
Image read_image(const Bytes& file, size_t height = 0, size_t width = 0, PhotoFit fit = PhotoFit::stretch);

}  // namespace opfit
