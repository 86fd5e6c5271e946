#include <algorithm>
#include <array>
#include <cstdio>

// jpeglib.h needs FILE, and jerror.h needs jpeglib.h.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "base/error.hpp"
#include "format/image/decoders.hpp"

namespace opfit::format {
namespace {

// libjpeg's error handler must not return. The library holds nothing that its destructor does not free.
[[noreturn]] void fail_as_damaged_jpeg(j_common_ptr state) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  state->err->format_message(state, message.data());
  fail("the JPEG cannot be decoded: ", message.data());
}

class JpegDecoder {
 public:
  JpegDecoder() {
    state_.err = jpeg_std_error(&errors_);
    state_.client_data = this;
    errors_.error_exit = fail_as_damaged_jpeg;
    errors_.emit_message = judge_message;
    jpeg_create_decompress(&state_);
    progress_.progress_monitor = limit_scans;
    state_.progress = &progress_;
  }
  JpegDecoder(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&state_); }

  StoredImage decode(std::string_view file) {
    jpeg_mem_src(&state_, reinterpret_cast<const uint8_t*>(file.data()), file.size());
    jpeg_save_markers(&state_, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(&state_, TRUE);
    StoredImage stored{blank_image(state_.image_height, state_.image_width), exif()};
    const bool has_inks = state_.out_color_space == JCS_CMYK;
    if (!has_inks) state_.out_color_space = JCS_RGB;
    jpeg_start_decompress(&state_);
    const size_t row_size = 3 * stored.image.width;
    std::vector<uint8_t> inks(4 * stored.image.width);
    while (state_.output_scanline < state_.output_height) {
      uint8_t* row = &stored.image.bytes[state_.output_scanline * row_size];
      uint8_t* destination = has_inks ? inks.data() : row;
      jpeg_read_scanlines(&state_, &destination, 1);
      for (size_t i = 0; has_inks && i < row_size; ++i)  // inks are stored inverted
        row[i] = (inks[i / 3 * 4 + i % 3] * inks[i / 3 * 4 + 3] + 127) / 255;
    }
    require(!lacks_end_marker_ || has_every_scan(), "the JPEG is cut short");
    return stored;
  }

 private:
  static JpegDecoder& of(j_common_ptr state) { return *static_cast<JpegDecoder*>(state->client_data); }

  // Phones and cameras cause the warnings that are let through here. All others are of lost pixels.
  static void judge_message(j_common_ptr state, int level) {
    constexpr std::array harmless{JWRN_ADOBE_XFORM, JWRN_EXTRANEOUS_DATA, JWRN_JFIF_MAJOR, JWRN_NOT_SEQUENTIAL};
    const int code = state->err->msg_code;
    if (level >= 0 || std::ranges::count(harmless, code) > 0) return;
    require(!of(state).lacks_end_marker_ || code == JWRN_JPEG_EOF, "the JPEG is cut short");
    if (code != JWRN_JPEG_EOF) fail_as_damaged_jpeg(state);
    of(state).lacks_end_marker_ = true;
  }

  // Each scan takes a few bytes of the file, and a pass over the whole photo.
  static void limit_scans(j_common_ptr state) {
    constexpr int max_scans = 500;
    require(of(state).state_.input_scan_number <= max_scans, "the JPEG has more than ", max_scans, " scans");
  }

  // A Huffman scan that ends early has its own warning. A missing scan has none.
  bool has_every_scan() {
    if (state_.arith_code != FALSE) return false;
    if (state_.progressive_mode == FALSE) return jpeg_has_multiple_scans(&state_) == FALSE;
    return std::all_of(state_.coef_bits, state_.coef_bits + state_.num_components,
                       [](const auto& missing_bits) { return std::ranges::count(missing_bits, 0) == DCTSIZE2; });
  }

  std::string exif() const {
    for (const jpeg_marker_struct* marker = state_.marker_list; marker != nullptr; marker = marker->next)
      if (const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
          data.starts_with("Exif"))
        return std::string(data.substr(std::min<size_t>(6, data.size())));
    return {};
  }

  jpeg_decompress_struct state_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  bool lacks_end_marker_ = false;
};

}  // namespace

StoredImage decode_jpeg(std::string_view file) { return JpegDecoder().decode(file); }

}  // namespace opfit::format
