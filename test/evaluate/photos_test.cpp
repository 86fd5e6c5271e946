#include <cstdlib>
#include <filesystem>

#include "base/files.hpp"
#include "base/text.hpp"
#include "evaluate/photo_cache.hpp"
#include "evaluate/sample_folders.hpp"
#include "support/catch.hpp"

namespace opfit {
namespace {

// Two pixels side by side: red 30, green 20, blue 10, and then 70, 60, 50.
Bytes two_pixel_bmp() {
  std::vector<uint8_t> file{'B', 'M'};
  for (const uint32_t word : {62, 0, 54, 40, 2, 1, 1 + (24 << 16), 0, 0, 0, 0, 0, 0})
    for (int shift = 0; shift < 32; shift += 8) file.push_back(word >> shift);
  for (const uint8_t value : {10, 20, 30, 50, 60, 70, 0, 0}) file.push_back(value);
  return Bytes::of(std::move(file));
}

class PhotoFolder {
 public:
  PhotoFolder() : root_(std::filesystem::temp_directory_path() / "opfit-test-XXXXXX") {
    REQUIRE(mkdtemp(root_.data()) != nullptr);
  }
  PhotoFolder(const PhotoFolder&) = delete;
  ~PhotoFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(root_, ignored);
  }

  std::string path(std::string_view name) const { return cat(root_, "/", name); }
  void add(std::string_view name, const Bytes& contents = two_pixel_bmp()) const {
    std::filesystem::create_directories(std::filesystem::path(path(name)).parent_path());
    write_file(path(name), contents);
  }
  void link(std::string_view name, const char* target) const { std::filesystem::create_symlink(target, path(name)); }

 private:
  std::string root_;
};

}  // namespace

TEST_CASE("a photo is decoded and resized, unless it lacks pixels") {
  const Bytes file = two_pixel_bmp();
  CHECK(read_image(file).bytes == std::vector<uint8_t>{30, 20, 10, 70, 60, 50});
  CHECK(read_image(file, 2, 1).bytes == std::vector<uint8_t>{50, 40, 30, 50, 40, 30});
  CHECK_FAILS_WITH(read_image(file.slice(0, 58)), "the BMP is cut short");
  CHECK_FALSE(is_image(Bytes::of(std::vector<char>{'B', 'M', 'W'})));
}

TEST_CASE("a photo is cropped to its middle, or put between black bars") {
  const Bytes file = two_pixel_bmp();
  CHECK(read_image(file, 1, 1, PhotoFit::crop).bytes == std::vector<uint8_t>{30, 20, 10});
  CHECK(read_image(file, 3, 2, PhotoFit::letterbox).bytes ==
        std::vector<uint8_t>{0, 0, 0, 0, 0, 0, 30, 20, 10, 70, 60, 50, 0, 0, 0, 0, 0, 0});
}

TEST_CASE("the decoders' errors are Errors") {
  const auto starting = [](std::string_view text) {
    std::vector<char> file(text.begin(), text.end());
    file.resize(64);
    return Bytes::of(std::move(file));
  };
  CHECK_FAILS_WITH(read_image(starting("\xff\xd8\xff\xc0")), "the JPEG");
  CHECK_FAILS_WITH(read_image(starting("\x89PNG\r\n\x1a\n")), "the PNG");
  CHECK_FAILS_WITH(read_image(starting("RIFF....WEBPVP8 ")), "the WebP");
}

TEST_CASE("linked folders are entered once, and hidden ones and those above are not") {
  const PhotoFolder folder;
  for (const char* name : {"photos/a.BMP", "photos/._a.BMP", "photos/.cache/b.bmp", "dogs/c", "beside/d.bmp"})
    folder.add(name);
  folder.add("photos/empty.jpg", {});
  folder.link("photos/dogs", "../dogs");
  folder.link("photos/dogs again", "../dogs");
  folder.link("photos/up", "..");
  folder.link("photos/loop", "loop");
  folder.link("dogs/back", "../photos");
  const SampleFolder found = list_samples(folder.path("photos"));
  CHECK(found.photos == std::vector{folder.path("photos/a.BMP"), folder.path("photos/dogs/c")});
  CHECK(found.unreadable_photos == std::vector{folder.path("photos/empty.jpg")});
  CHECK(found.skipped_files == 3);
  CHECK(list_samples(folder.path("photos/.cache")).photos.size() == 1);
}

TEST_CASE("a cached photo is not read again") {
  const PhotoFolder folder;
  folder.add("a.bmp");
  PhotoCache cache;
  const Image wide = cache.read(folder.path("a.bmp"), 0, 0), narrow = cache.read(folder.path("a.bmp"), 1, 1);
  folder.add("a.bmp", {});
  CHECK(cache.read(folder.path("a.bmp"), 1, 1).bytes == narrow.bytes);
  CHECK(cache.read(folder.path("a.bmp"), 0, 0).bytes == wide.bytes);
  CHECK_FAILS_WITH(cache.read(folder.path("a.bmp"), 2, 2), "a.bmp: it is not a JPEG");
}

}  // namespace opfit
