#include "format/foreign_files.hpp"

#include "sample_model.hpp"
#include "support/catch.hpp"

namespace opfit::test {
namespace {

using namespace std::string_view_literals;

std::string kind_of_file(std::string_view contents, std::string_view path) {
  return std::string(foreign_file_kind(text_bytes(contents), path));
}

}  // namespace

TEST_CASE("sounds and images are told from raw data, whatever their names") {
  for (const char* path : {"x", "x.bin"}) {
    CHECK(kind_of_file("RIFF\4\0\0\0WAVE"sv, path) == "a WAV sound");
    CHECK(kind_of_file("\x89PNG\r\n\x1a\n\0\0\0\rIHDR"sv, path) == "a PNG image");
    CHECK(kind_of_file("\xff\xd8\xff\xe0\0\x10JFIF\0"sv, path) == "a JPEG image");
    CHECK(kind_of_file("GIF89a\1\0\1\0\0;"sv, path) == "a GIF image");
    CHECK(kind_of_file("P6\n# note\n1 1\n255\nabc", path) == "a PPM, PGM or PBM image");
  }
}

TEST_CASE("text is told by its name alone") {
  CHECK(kind_of_file("1.5\n", "x.CSV") == "text");
  CHECK(kind_of_file("1.5\n", "x.bin").empty());
}

TEST_CASE("raw data may start like something else") {
  for (const std::string_view start : {"BM", "P6 ", "\xff\xd8\xff", "GIF8", "RIFF", "{", "1,2"})
    CHECK(kind_of_file(cat(start, counting_bytes(64).text()), "x.bin").empty());
}

}  // namespace opfit::test
