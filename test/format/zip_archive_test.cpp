#include "format/zip_archive.hpp"

#include "base/text.hpp"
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

TEST_CASE("a zip archive of very many entries has 64-bit fields") {
  std::vector<ZipEntry> entries(70'000);
  for (size_t i = 0; i < entries.size(); ++i) entries[i] = {cat(i), Bytes::of(std::vector{i})};
  const Bytes archive = write_zip(entries);
  CHECK(archive.text().rfind("PK\6\6") == archive.size() - 98);
  CHECK((read_zip(archive) == entries));
}

}  // namespace opfit
