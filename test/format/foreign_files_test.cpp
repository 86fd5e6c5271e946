#include "format/foreign_files.hpp"

#include "sample_model.hpp"
#include "support/catch.hpp"

namespace opfit::test {
namespace {

using namespace std::string_view_literals;

std::string kind_of_file(std::string_view contents, std::string_view path, size_t element_size = 4) {
  return std::string(foreign_file_kind(text_bytes(contents), path, element_size));
}

}  // namespace

TEST_CASE("text, sounds and images are told from raw data, whatever their names") {
  for (const char* path : {"x", "x.bin"}) {
    CHECK(kind_of_file("1.0,2.5\n-3,4e-2\n", path) == "CSV or other text");
    CHECK(kind_of_file("a,b\n1,2\n", path) == "CSV or other text");
    CHECK(kind_of_file("[[1,2]]\n", path) == "JSON text");
    CHECK(kind_of_file("{\"x\": 1}", path) == "JSON text");
    CHECK(kind_of_file("RIFF\4\0\0\0WAVE"sv, path, 2) == "a WAV sound");
    CHECK(kind_of_file("\x89PNG\r\n\x1a\n\0\0\0\rIHDR"sv, path, 1) == "a PNG image");
    CHECK(kind_of_file("\xff\xd8\xff\xe0\0\x10JFIF\0"sv, path, 1) == "a JPEG image");
    CHECK(kind_of_file("GIF89a\1\0\1\0\0;"sv, path, 1) == "a GIF image");
    CHECK(kind_of_file("P6\n# note\n1 1\n255\nabc", path, 1) == "a PPM, PGM or PBM image");
  }
  CHECK(kind_of_file("1.5\n", "x.CSV") == "text");
  CHECK(kind_of_file("1,2\n", "x.csv", 1) == "CSV or other text");
}

TEST_CASE("raw data may start like something else") {
  for (const std::string_view start : {"BM", "P6 ", "\xff\xd8\xff", "GIF8", "RIFF", "{", "1,2"})
    CHECK(kind_of_file(cat(start, counting_bytes(64).text()), "x.bin").empty());
  CHECK(kind_of_file("12,3", "x").empty());
  CHECK(kind_of_file(std::string(64, '1'), "x", 1).empty());
  CHECK(kind_of_file("1, 21, 21, 21, 2", "x").empty());
  CHECK(kind_of_file("10,20,30,40,50,60", "pixels.raw", 1).empty());
  CHECK(kind_of_file(counting_bytes(16).text(), "x.txt").empty());
}

}  // namespace opfit::test
