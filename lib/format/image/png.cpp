#include <png.h>

#include "base/error.hpp"
#include "format/image/decoders.hpp"

namespace opfit::format {
namespace {

class PngDecoder {
 public:
  // libpng's error handler must not return. Its warnings are of chunks that hold no pixels.
  PngDecoder()
      : state_(png_create_read_struct(
            PNG_LIBPNG_VER_STRING, nullptr,
            [](png_structp, const char* cause) { fail("the PNG cannot be decoded: ", printable(cause)); },
            [](png_structp, const char*) {})),
        info_(png_create_info_struct(state_)) {}
  PngDecoder(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&state_, &info_, nullptr); }

  StoredImage decode(std::string_view file) {
    if (info_ == nullptr) throw std::bad_alloc();
    png_set_read_fn(state_, &file, take_bytes);
    png_read_info(state_, info_);
    Image image = blank_image(png_get_image_height(state_, info_), png_get_image_width(state_, info_),
                              png_get_bit_depth(state_, info_) == 16 ? 2 : 1);
    png_set_expand(state_);
    png_set_gray_to_rgb(state_);
    png_set_strip_alpha(state_);
    png_set_swap(state_);
    png_set_interlace_handling(state_);
    png_read_update_info(state_, info_);
    const size_t row_size = image.bytes.size() / image.height;
    require(png_get_rowbytes(state_, info_) == row_size, "the PNG cannot be decoded as RGB");
    std::vector<uint8_t*> rows;
    while (rows.size() < image.height) rows.push_back(&image.bytes[rows.size() * row_size]);
    png_read_image(state_, rows.data());
    return {std::move(image), exif()};
  }

 private:
  static void take_bytes(png_structp state, uint8_t* destination, size_t size) {
    std::string_view& rest = *static_cast<std::string_view*>(png_get_io_ptr(state));
    require(size <= rest.size(), "the PNG is cut short");
    std::memcpy(destination, rest.data(), size);
    rest.remove_prefix(size);
  }

  // It may come after the pixels.
  std::string exif() {
    try {
      png_read_end(state_, info_);
    } catch (const Error&) {  // every pixel has been read, and its checksum compared
    }
    png_uint_32 size = 0;
    uint8_t* data = nullptr;
    return png_get_eXIf_1(state_, info_, &size, &data) == 0 ? std::string() : std::string(data, data + size);
  }

  png_structp state_;
  png_infop info_;
};

}  // namespace

StoredImage decode_png(std::string_view file) { return PngDecoder().decode(file); }

}  // namespace opfit::format
