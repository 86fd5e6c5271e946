#include "format/foreign_files.hpp"

#include <algorithm>
#include <cstring>
#include <filesystem>

namespace opfit {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view blank_characters = " \t\r\n";

bool has_at(std::string_view file, size_t position, std::string_view text) {
  return position <= file.size() && file.substr(position).starts_with(text);
}

uint32_t word_at(std::string_view file, size_t position) {
  uint32_t word = 0;
  if (position + sizeof(word) <= file.size()) std::memcpy(&word, file.data() + position, sizeof(word));
  return word;
}

bool is_whole_jpeg(std::string_view file) {
  if (has_at(file, 6, "JFIF\0"sv) || has_at(file, 6, "Exif\0"sv)) return true;
  // A quantisation table of 65 or 130 bytes comes first in files without either header.
  return (has_at(file, 3, "\xdb\0\x43"sv) || has_at(file, 3, "\xdb\0\x84"sv) || has_at(file, 6, "Adobe") ||
          has_at(file, 6, "Lavc")) &&
         file.find("\xff\xda") != std::string_view::npos;
}

bool is_whole_bmp(std::string_view file) {
  const uint32_t header = word_at(file, 14);
  const bool is_known = header == 12 || header == 40 || header == 52 || header == 56 || header == 108 || header == 124;
  return is_known && word_at(file, 10) >= 14 + header && word_at(file, 10) <= file.size();
}

// "P6", then the width, the height and the largest value, with comments between them.
bool is_whole_netpbm(std::string_view file) {
  if (file.size() < 2 || file[1] < '1' || file[1] > '6') return false;
  const int numbers = file[1] == '1' || file[1] == '4' ? 2 : 3;
  size_t at = 2;
  for (int i = 0; i < numbers; ++i) {
    size_t start = file.find_first_not_of(blank_characters, at);
    while (has_at(file, start, "#")) start = file.find_first_not_of(blank_characters, file.find('\n', start));
    const size_t end = file.find_first_not_of("0123456789", start);
    if (start == at || end == start || end == std::string_view::npos) return false;
    at = end;
  }
  return blank_characters.find(file[at]) != std::string_view::npos;
}

struct BinaryFormat {
  std::string_view kind;
  std::string_view magic;
  std::string_view extensions;              // each between spaces
  bool (*is_whole)(std::string_view file);  // null if only the extension can confirm the magic
};

constexpr BinaryFormat binary_formats[]{
    {"a PNG image", "\x89PNG\r\n\x1a\n", " .png ", [](std::string_view file) { return has_at(file, 12, "IHDR"); }},
    {"a JPEG image", "\xff\xd8\xff", " .jpg .jpeg ", is_whole_jpeg},
    {"a GIF image", "GIF8", " .gif ",
     [](std::string_view file) { return (has_at(file, 4, "7a") || has_at(file, 4, "9a")) && file.ends_with("\0;"sv); }},
    {"a BMP image", "BM", " .bmp ", is_whole_bmp},
    {"a PPM, PGM or PBM image", "P", " .ppm .pgm .pbm .pnm ", is_whole_netpbm},
    {"a TIFF image", "II*\0"sv, " .tif .tiff ", nullptr},
    {"a TIFF image", "MM\0*"sv, " .tif .tiff ", nullptr},
    {"a WebP image", "RIFF", " .webp ", [](std::string_view file) { return has_at(file, 8, "WEBPVP8"); }},
    {"a WAV sound", "RIFF", " .wav ", [](std::string_view file) { return has_at(file, 8, "WAVE"); }},
    {"a FLAC sound", "fLaC", " .flac ", nullptr},
    {"an Ogg sound", "OggS", " .ogg .opus ", nullptr},
    {"an MP3 sound", "ID3", " .mp3 ", nullptr},
    {"a gzip archive", "\x1f\x8b", " .gz ", nullptr},
};

}  // namespace

std::string_view foreign_file_kind(const Bytes& file, std::string_view path) {
  std::string extension = " " + std::filesystem::path(path).extension().string() + " ";
  std::ranges::transform(extension, extension.begin(), [](unsigned char letter) { return std::tolower(letter); });
  const std::string_view text = file.text();
  for (const BinaryFormat& format : binary_formats)
    if (text.starts_with(format.magic) && (format.extensions.find(extension) != std::string_view::npos ||
                                           (format.is_whole != nullptr && format.is_whole(text))))
      return format.kind;
  return " .csv .tsv .json .txt "sv.find(extension) != std::string_view::npos ? "text" : "";
}

}  // namespace opfit
