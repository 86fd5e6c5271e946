#include "format/image.hpp"

#include <libexif/exif-data.h>

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "format/image/decoders.hpp"

namespace opfit {

Image format::blank_image(size_t height, size_t width, size_t value_size) {
  constexpr size_t max_pixels = size_t{1} << 28;
  require(height > 0 && width > 0 && height <= max_pixels / width, "the photo has ", width, "x", height,
          " pixels; the limit is ", max_pixels);
  return {height, width, value_size, std::vector<uint8_t>(height * width * 3 * value_size)};
}

namespace {

using ImageDecoder = format::StoredImage (*)(std::string_view);

ImageDecoder decoder_for(std::string_view file) {
  if (file.starts_with("\xff\xd8\xff")) return format::decode_jpeg;
  if (file.starts_with("\x89PNG")) return format::decode_png;
  if (file.starts_with("RIFF") && file.size() > 8 && file.substr(8).starts_with("WEBP")) return format::decode_webp;
  return format::is_bmp(file) ? format::decode_bmp : nullptr;
}

// From 1 to 8, where 1 is upright.
int orientation_in(std::string exif) {
  constexpr std::string_view header("Exif\0\0", 6);
  if (exif.empty()) return 1;
  if (!exif.starts_with(header)) exif.insert(0, header);  // PNG and WebP leave it out
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(
      exif_data_new_from_data(reinterpret_cast<const uint8_t*>(exif.data()), exif.size()), exif_data_unref);
  if (!data) throw std::bad_alloc();
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->size < 2) return 1;
  const ExifByteOrder order = exif_data_get_byte_order(data.get());
  const ExifLong orientation = entry->size == 4 && entry->format != EXIF_FORMAT_SHORT
                                   ? exif_get_long(entry->data, order)
                                   : exif_get_short(entry->data, order);
  return orientation >= 1 && orientation <= 8 ? static_cast<int>(orientation) : 1;
}

bool swaps_axes(int orientation) { return orientation >= 5; }

Image upright(Image image, int orientation) {
  if (orientation == 1) return image;
  const bool swaps = swaps_axes(orientation);
  const bool flips_x = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool flips_y = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Image turned = format::blank_image(image.height, image.width, image.value_size);
  if (swaps) std::swap(turned.height, turned.width);
  const size_t pixel_size = 3 * image.value_size;
  for (size_t row = 0; row < image.height; ++row)
    for (size_t column = 0; column < image.width; ++column) {
      const size_t y = flips_y ? image.height - 1 - row : row, x = flips_x ? image.width - 1 - column : column;
      std::copy_n(&image.bytes[(row * image.width + column) * pixel_size], pixel_size,
                  &turned.bytes[(swaps ? x * turned.width + y : y * turned.width + x) * pixel_size]);
    }
  return turned;
}

// Resamples the middle axis of [outer][from][inner].
template <class T>
void resample(const uint8_t* values, size_t outer, size_t from, size_t to, size_t inner, uint8_t* result) {
  const double step = static_cast<double>(from) / static_cast<double>(to), reach = std::max(step, 1.0);
  for (size_t position = 0; position < to; ++position) {
    const double centre = (static_cast<double>(position) + 0.5) * step - 0.5;
    const auto first = static_cast<size_t>(std::max(std::ceil(centre - reach), 0.0));
    std::vector<float> weights;
    float total = 0;
    for (size_t i = first; i < from && static_cast<double>(i) <= centre + reach; ++i)
      total += weights.emplace_back(1 - std::abs(static_cast<double>(i) - centre) / reach);
    for (size_t row = 0; row < outer; ++row)
      for (size_t i = 0; i < inner; ++i) {
        float sum = 0;
        T value = 0;
        for (size_t tap = 0; tap < weights.size(); ++tap) {
          std::memcpy(&value, values + ((row * from + first + tap) * inner + i) * sizeof(T), sizeof(T));
          sum += weights[tap] * static_cast<float>(value);
        }
        value = static_cast<T>(std::lround(sum / total));
        std::memcpy(result + ((row * to + position) * inner + i) * sizeof(T), &value, sizeof(T));
      }
  }
}

Image resized_along(Image image, bool is_vertical, size_t size) {
  const size_t from = is_vertical ? image.height : image.width;
  if (size == 0 || size == from) return image;
  Image result =
      format::blank_image(is_vertical ? size : image.height, is_vertical ? image.width : size, image.value_size);
  const auto resample_values = image.value_size == 1 ? resample<uint8_t> : resample<uint16_t>;
  resample_values(image.bytes.data(), is_vertical ? 1 : image.height, from, size, is_vertical ? 3 * image.width : 3,
                  result.bytes.data());
  return result;
}

// The middle of the image at this size, with black around it where it is smaller.
Image centered(const Image& image, size_t height, size_t width) {
  if (height == image.height && width == image.width) return image;
  Image result = format::blank_image(height, width, image.value_size);
  const size_t pixel = 3 * image.value_size, rows = std::min(height, image.height),
               columns = std::min(width, image.width);
  const auto start_of = [&](const Image& own, size_t row) {
    return (((own.height - rows) / 2 + row) * own.width + (own.width - columns) / 2) * pixel;
  };
  for (size_t row = 0; row < rows; ++row)
    std::copy_n(&image.bytes[start_of(image, row)], columns * pixel, &result.bytes[start_of(result, row)]);
  return result;
}

}  // namespace

bool is_image(const Bytes& file) { return decoder_for(file.text()) != nullptr; }

bool is_16_bit_image(const Bytes& file) {
  constexpr size_t bit_depth_offset = 24;
  return decoder_for(file.text()) == format::decode_png && file.size() > bit_depth_offset &&
         file.text()[bit_depth_offset] == 16;
}

// It is turned last, when it is small.
Image read_image(const Bytes& file, size_t height, size_t width, PhotoFit fit) {
  const ImageDecoder decode = decoder_for(file.text());
  require(decode != nullptr, "it is not a JPEG, PNG, WebP or BMP");
  format::StoredImage stored = decode(file.text());
  const int orientation = orientation_in(std::move(stored.exif));
  const bool swaps = swaps_axes(orientation);
  const auto resized = [&](Image image, size_t rows, size_t columns) {
    return upright(resized_along(resized_along(std::move(image), swaps, columns), !swaps, rows), orientation);
  };
  if (fit == PhotoFit::stretch || height == 0 || width == 0) return resized(std::move(stored.image), height, width);

  // The largest part of an area that has these proportions.
  const auto within_area = [](size_t rows, size_t columns, size_t tall, size_t wide) {
    return std::pair(std::clamp<size_t>(columns * tall / wide, 1, rows),
                     std::clamp<size_t>(rows * wide / tall, 1, columns));
  };
  const Image& image = stored.image;
  if (fit == PhotoFit::crop) {
    const auto [rows, columns] = within_area(image.height, image.width, swaps ? width : height, swaps ? height : width);
    return resized(centered(image, rows, columns), height, width);
  }
  const auto [rows, columns] =
      within_area(height, width, swaps ? image.width : image.height, swaps ? image.height : image.width);
  return centered(resized(std::move(stored.image), rows, columns), height, width);
}

}  // namespace opfit
