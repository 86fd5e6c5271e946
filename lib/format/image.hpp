#pragma once

#include "base/bytes.hpp"

namespace opfit {

// Rows of 8-bit RGB pixels.
struct Image {
  size_t height = 0;
  size_t width = 0;
  std::vector<uint8_t> pixels;
};

bool is_image(const Bytes& file);

// A JPEG or PNG, turned upright as its EXIF data say. Grey is widened, 16 bits are narrowed, and alpha is dropped.
Image read_image(const Bytes& file);

// Bilinear, and averaging when it shrinks.
Image resized(const Image& image, size_t height, size_t width);

}  // namespace opfit
