#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>

#include "base/error.hpp"
#include "format/image/decoders.hpp"

namespace opfit::format {
namespace {

constexpr size_t bmp_file_header_size = 14;
constexpr size_t os2_header_size = 12;
constexpr size_t windows_header_size = 40;

uint32_t bmp_number(std::string_view file, size_t offset, size_t size) {
  require(offset + size <= file.size(), "the BMP is cut short");
  uint32_t number = 0;
  std::memcpy(&number, file.data() + offset, size);
  return number;
}

class BmpDecoder {
 public:
  explicit BmpDecoder(std::string_view file)
      : file_(file),
        pixels_offset_(number(10, 4)),
        header_size_(number(bmp_file_header_size, 4)),
        bits_(number(is_os2() ? 24 : 28, 2)),
        compression_(is_os2() ? plain : number(30, 4)) {}

  Image decode() {
    const int64_t height = is_os2() ? int64_t{number(20, 2)} : int64_t{static_cast<int32_t>(number(22, 4))};
    is_top_down_ = height < 0;
    const bool has_runs = (compression_ == runs_of_8 && bits_ == 8) || (compression_ == runs_of_4 && bits_ == 4);
    const bool has_masks = (compression_ == masks || compression_ == masks_with_alpha) && bits_ >= 16;
    require((compression_ == plain || has_runs || has_masks) &&
                (bits_ == 24 || (std::has_single_bit(bits_) && bits_ <= 32)),
            "the BMP has ", bits_, " bits a pixel and compression ", compression_, "; save it as PNG");
    if (bits_ == 16) masks_ = {0x7c00, 0x3e0, 0x1f};
    for (size_t i = 0; has_masks && i < 3; ++i)
      masks_[i] = number(bmp_file_header_size + windows_header_size + 4 * i, 4);
    image_ = blank_image(std::abs(height), number(18, is_os2() ? 2 : 4));
    if (has_runs)
      read_runs();
    else
      read_rows();
    return std::move(image_);
  }

 private:
  static constexpr uint32_t plain = 0, runs_of_8 = 1, runs_of_4 = 2, masks = 3, masks_with_alpha = 6;

  bool is_os2() const { return header_size_ == os2_header_size; }
  uint32_t number(size_t offset, size_t size = 1) const { return bmp_number(file_, offset, size); }

  // Within a byte, the first pixel has the highest bits.
  uint32_t pixel_at(size_t offset, size_t index) const {
    if (bits_ >= 8) return number(offset + index * bits_ / 8, bits_ / 8);
    return number(offset + index * bits_ / 8) >> (8 - bits_ - index * bits_ % 8) & ((1U << bits_) - 1);
  }

  void paint(size_t row, size_t column, uint32_t pixel) {
    if (row >= image_.height || column >= image_.width) return;  // runs may cover a row's padding
    if (bits_ <= 8) {
      const size_t entry = bmp_file_header_size + header_size_ + size_t{pixel} * (is_os2() ? 3 : 4);
      require(entry + 3 <= pixels_offset_, "the BMP uses colour ", pixel, ", which its palette lacks");
      pixel = number(entry, 3);
    }
    uint8_t* rgb = &image_.bytes[((is_top_down_ ? row : image_.height - 1 - row) * image_.width + column) * 3];
    for (size_t i = 0; i < 3; ++i) rgb[i] = masks_[i] == 0 ? 0 : uint64_t{pixel & masks_[i]} * 255 / masks_[i];
  }

  void read_rows() {
    const size_t row_size = (image_.width * bits_ + 31) / 32 * 4;
    for (size_t row = 0; row < image_.height; ++row)
      for (size_t column = 0; column < image_.width; ++column)
        paint(row, column, pixel_at(pixels_offset_ + row * row_size, column));
  }

  // Pairs of a count and a byte to repeat. After a count of 0, the byte is a command, or a count of literal pixels.
  void read_runs() {
    constexpr uint32_t end_of_row = 0, end_of_image = 1, jump = 2;
    size_t at = pixels_offset_, row = 0, column = 0;
    while (row + (column >= image_.width ? 1 : 0) < image_.height) {
      const size_t count = number(at), command = number(at + 1);
      at += 2;
      if (count > 0) {
        for (size_t i = 0; i < count; ++i) paint(row, column++, pixel_at(at - 1, i % (8 / bits_)));
      } else if (command == end_of_image) {
        return;
      } else if (command == end_of_row) {
        ++row;
        column = 0;
      } else if (command == jump) {
        column += number(at++);
        row += number(at++);
      } else {
        for (size_t i = 0; i < command; ++i) paint(row, column++, pixel_at(at, i));
        at += (command * bits_ + 15) / 16 * 2;
      }
    }
  }

  std::string_view file_;
  size_t pixels_offset_;
  size_t header_size_;
  size_t bits_;  // of a pixel
  uint32_t compression_;
  std::array<uint32_t, 3> masks_{0xff0000, 0xff00, 0xff};  // of red, green and blue; also a palette's
  bool is_top_down_ = false;
  Image image_;
};

}  // namespace

// Two letters could start any raw file, so the header's size must be a known one too.
bool is_bmp(std::string_view file) {
  constexpr std::array<size_t, 6> header_sizes{os2_header_size, windows_header_size, 52, 56, 108, 124};
  return file.starts_with("BM") && file.size() >= bmp_file_header_size + os2_header_size &&
         std::ranges::count(header_sizes, bmp_number(file, bmp_file_header_size, 4)) > 0;
}

StoredImage decode_bmp(std::string_view file) { return {BmpDecoder(file).decode()}; }

}  // namespace opfit::format
