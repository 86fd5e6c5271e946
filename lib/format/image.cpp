#include "format/image.hpp"

#include <spng.h>
#include <turbojpeg.h>

#include <algorithm>
#include <cmath>

#include "base/error.hpp"

namespace opfit {
namespace {

constexpr std::string_view jpeg_magic = "\xff\xd8\xff";
constexpr std::string_view png_magic = "\x89PNG";

Image blank_image(size_t height, size_t width) {
  constexpr size_t most_pixels = size_t{1} << 28;
  require(height * width > 0 && height * width <= most_pixels, "the photo has ", width, "x", height,
          " pixels; the limit is ", most_pixels);
  return {height, width, std::vector<uint8_t>(height * width * 3)};
}

// Zero past the end.
size_t number_at(std::string_view data, size_t offset, size_t bytes, bool is_big_endian = true) {
  size_t number = 0;
  for (size_t i = 0; i < bytes && offset + bytes <= data.size(); ++i)
    number = number << 8 | static_cast<uint8_t>(data[offset + (is_big_endian ? i : bytes - 1 - i)]);
  return number;
}

// From 1 to 8, where 1 is upright.
size_t orientation_in(std::string_view exif) {
  constexpr size_t orientation_tag = 0x112, entry_size = 12;
  const auto number = [&](size_t offset, size_t bytes) {
    return number_at(exif, offset, bytes, exif.starts_with("MM"));
  };
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i)
    if (const size_t entry = directory + 2 + i * entry_size; number(entry, 2) == orientation_tag)
      return number(entry + 8, 2);
  return 1;
}

std::string_view exif_of_jpeg(std::string_view file) {
  constexpr size_t first_application_segment = 0xffe1, start_of_scan = 0xffda;
  for (size_t at = 2; at + 10 < file.size() && number_at(file, at, 2) != start_of_scan;
       at += 2 + number_at(file, at + 2, 2))
    if (number_at(file, at, 2) == first_application_segment && file.substr(at + 4).starts_with("Exif"))
      return file.substr(at + 10);
  return {};
}

Image upright(Image image, size_t orientation) {
  if (orientation < 2 || orientation > 8) return image;
  const bool swaps = orientation >= 5;
  const bool flips_x = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool flips_y = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Image turned = swaps ? blank_image(image.width, image.height) : blank_image(image.height, image.width);
  for (size_t row = 0; row < image.height; ++row)
    for (size_t column = 0; column < image.width; ++column) {
      const size_t y = flips_y ? image.height - 1 - row : row, x = flips_x ? image.width - 1 - column : column;
      std::copy_n(&image.pixels[(row * image.width + column) * 3], 3,
                  &turned.pixels[(swaps ? x * turned.width + y : y * turned.width + x) * 3]);
    }
  return turned;
}

Image read_jpeg(const Bytes& file) {
  const std::unique_ptr<void, decltype(&tjDestroy)> decoder(tjInitDecompress(), tjDestroy);
  const auto check = [&](int result) {
    // Cameras often leave stray bytes between segments. Every other warning is of lost data.
    const std::string_view problem = tjGetErrorStr2(decoder.get());
    require(result == 0 ||
                (tjGetErrorCode(decoder.get()) == TJERR_WARNING && problem.find("extraneous") != std::string::npos),
            "the JPEG is damaged: ", problem);
  };
  const auto* data = reinterpret_cast<const uint8_t*>(file.data());
  int width = 0, height = 0, subsampling = 0, colours = 0;
  check(tjDecompressHeader3(decoder.get(), data, file.size(), &width, &height, &subsampling, &colours));
  Image image = blank_image(height, width);
  std::vector<uint8_t> inks(colours == TJCS_CMYK || colours == TJCS_YCCK ? image.height * image.width * 4 : 0);
  check(tjDecompress2(decoder.get(), data, file.size(), (inks.empty() ? image.pixels : inks).data(), width, 0, height,
                      inks.empty() ? TJPF_RGB : TJPF_CMYK, TJFLAG_ACCURATEDCT | TJFLAG_LIMITSCANS));
  for (size_t i = 0; !inks.empty() && i < image.pixels.size(); ++i)  // inks are stored inverted
    image.pixels[i] = (inks[i / 3 * 4 + i % 3] * inks[i / 3 * 4 + 3] + 127) / 255;
  return upright(std::move(image), orientation_in(exif_of_jpeg(file.text())));
}

Image read_png(const Bytes& file) {
  const std::unique_ptr<spng_ctx, decltype(&spng_ctx_free)> decoder(spng_ctx_new(0), spng_ctx_free);
  const auto check = [](int result) { require(result == 0, "the PNG is damaged: ", spng_strerror(result)); };
  spng_ihdr header{};
  check(spng_set_png_buffer(decoder.get(), file.data(), file.size()));
  check(spng_get_ihdr(decoder.get(), &header));
  Image image = blank_image(header.height, header.width);
  check(spng_decode_image(decoder.get(), image.pixels.data(), image.pixels.size(), SPNG_FMT_RGB8, 0));
  spng_exif exif{};
  return upright(std::move(image),
                 spng_get_exif(decoder.get(), &exif) == 0 ? orientation_in({exif.data, exif.length}) : 1);
}

// Resamples the middle axis of [outer][from][inner].
std::vector<uint8_t> resampled(const std::vector<uint8_t>& values, size_t outer, size_t from, size_t to) {
  const size_t inner = values.size() / outer / from;
  const double step = static_cast<double>(from) / static_cast<double>(to), reach = std::max(step, 1.0);
  std::vector<uint8_t> result(outer * to * inner);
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
        for (size_t tap = 0; tap < weights.size(); ++tap)
          sum += weights[tap] * static_cast<float>(values[(row * from + first + tap) * inner + i]);
        result[(row * to + position) * inner + i] = static_cast<uint8_t>(std::lround(sum / total));
      }
  }
  return result;
}

}  // namespace

bool is_image(const Bytes& file) { return file.text().starts_with(jpeg_magic) || file.text().starts_with(png_magic); }

Image read_image(const Bytes& file) {
  require(is_image(file), "it is neither a JPEG nor a PNG");
  return file.text().starts_with(jpeg_magic) ? read_jpeg(file) : read_png(file);
}

Image resized(const Image& image, size_t height, size_t width) {
  return {height, width, resampled(resampled(image.pixels, image.height, image.width, width), 1, image.height, height)};
}

}  // namespace opfit
