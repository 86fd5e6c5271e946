#pragma once

#include <string>

#include "format/image.hpp"

namespace opfit::format {

// A photo as its file stores it.
struct StoredImage {
  Image image;
  std::string exif;
};

// An Error if it has no pixels, or too many.
Image blank_image(size_t height, size_t width, size_t value_size = 1);

bool is_bmp(std::string_view file);

StoredImage decode_bmp(std::string_view file);
StoredImage decode_jpeg(std::string_view file);
StoredImage decode_png(std::string_view file);
StoredImage decode_webp(std::string_view file);

}  // namespace opfit::format
