#include "format/zip_archive.hpp"

#include "support/catch.hpp"

namespace opfit {

TEST_CASE("a zip archive gives back its entries") {
  const std::vector<ZipEntry> entries{{"labels.txt", Bytes::of(std::vector<char>(300, 'x'))}, {"empty", {}}};
  const Bytes archive = write_zip(entries);
  CHECK(read_zip(archive) == entries);
  CHECK(read_zip(write_zip({})).empty());
  CHECK_FAILS_WITH(read_zip(archive.slice(0, 200)), "cannot open the zip archive");

  std::vector<char> altered(archive.text().begin(), archive.text().end());
  SECTION("changed contents are noticed") {
    altered[200] = 'y';
    CHECK_FAILS_WITH(read_zip(Bytes::of(altered)), "zip entry 'labels.txt'");
  }
  SECTION("expansion is capped") {
    altered[archive.text().find("PK\1\2") + 27] = 0x7f;  // the top byte of the expanded size
    CHECK_FAILS_WITH(read_zip(Bytes::of(altered)), "expands by more than");
  }
}

}  // namespace opfit
