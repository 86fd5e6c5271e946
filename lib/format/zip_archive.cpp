#include "format/zip_archive.hpp"

#include <fcntl.h>
#include <zip.h>

#include <filesystem>
#include <tuple>

#include "base/descriptor.hpp"
#include "base/error.hpp"

namespace opfit {
namespace {

using ZipSource = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;
using ZipArchive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using ZipFile = std::unique_ptr<zip_file_t, decltype(&zip_fclose)>;

ZipSource zip_source_over(const Bytes& bytes) {
  ZipSource source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr), zip_source_free);
  if (!source) throw std::bad_alloc();
  return source;
}

ZipArchive open_zip(const ZipSource& source, int flags) {
  zip_error_t error;
  zip_error_init(&error);
  ZipArchive archive(zip_open_from_source(source.get(), flags, &error), zip_discard);
  const std::string cause = archive ? "" : zip_error_strerror(&error);
  zip_error_fini(&error);
  require(archive != nullptr, "cannot open the zip archive: ", cause);
  zip_source_keep(source.get());  // the archive has taken over one reference
  return archive;
}

// A large entry goes through an unnamed file, so that it need not be in memory all at once.
Bytes spooled_zip_entry(zip_file_t* file, const zip_stat_t& entry, const Bytes& source) {
  const Descriptor spool(open(std::filesystem::temp_directory_path().c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
  std::vector<std::byte> piece(size_t{1} << 22);
  uint64_t total = 0;
  for (zip_int64_t size = 1; size > 0 && total <= entry.size; total += size) {
    if (size = zip_fread(file, piece.data(), piece.size()); size < 0) fail(zip_file_strerror(file));
    spool.write({Bytes(nullptr, std::span(piece).first(size))});
    release_pages(source);
  }
  require(total == entry.size, "its size is not the declared ", entry.size, " bytes");
  return spool.map();
}

Bytes extract_zip_entry(zip_t* archive, const zip_stat_t& entry, const Bytes& source) {
  const ZipFile file(zip_fopen_index(archive, entry.index, 0), zip_fclose);
  if (!file) fail(zip_strerror(archive));
  if (entry.size > size_t{32} << 20) return spooled_zip_entry(file.get(), entry, source);
  std::vector<std::byte> data(entry.size + 1);  // reading past the end makes libzip compare the checksum
  const zip_int64_t size = zip_fread(file.get(), data.data(), data.size());
  if (size < 0 || zip_fread(file.get(), &data.back(), 1) < 0) fail(zip_file_strerror(file.get()));
  require(static_cast<uint64_t>(size) == entry.size, "its size is not the declared ", entry.size, " bytes");
  data.pop_back();
  return Bytes::of(std::move(data));
}

void add_zip_entry(zip_t* archive, const ZipEntry& entry) {
  constexpr zip_uint16_t first_of_january_1980 = 0x21;
  ZipSource source = zip_source_over(entry.data);
  const zip_int64_t index = zip_file_add(archive, entry.name.c_str(), source.get(), ZIP_FL_ENC_GUESS);
  if (index >= 0) zip_source_keep(source.get());
  if (index < 0 || zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) != 0 ||
      zip_file_set_dostime(archive, index, 0, first_of_january_1980, 0) != 0)
    fail("cannot add ", in_quotes(entry.name), " to a zip archive: ", zip_strerror(archive));
}

Bytes zip_source_contents(zip_source_t* source) {
  zip_stat_t status;
  require(zip_source_stat(source, &status) == 0 && zip_source_open(source) == 0, "cannot write a zip archive");
  std::vector<std::byte> bytes(status.size);
  const zip_int64_t size = zip_source_read(source, bytes.data(), bytes.size());
  zip_source_close(source);
  require(static_cast<uint64_t>(size) == bytes.size(), "cannot write a zip archive");
  return Bytes::of(std::move(bytes));
}

}  // namespace

std::vector<ZipEntry> read_zip(const Bytes& archive, uint64_t max_expansion) {
  require(!archive.empty(), "the zip archive is empty");
  const ZipSource source = zip_source_over(archive);
  const ZipArchive opened = open_zip(source, ZIP_RDONLY);
  uint64_t allowance = archive.size() + max_expansion;
  std::vector<ZipEntry> entries;
  for (zip_int64_t index = 0; index < zip_get_num_entries(opened.get(), 0); ++index) {
    zip_stat_t entry;
    if (zip_stat_index(opened.get(), index, 0, &entry) != 0) fail(zip_strerror(opened.get()));
    require(entry.size <= allowance, "the zip archive expands by more than the limit of ", max_expansion, " bytes");
    allowance -= entry.size;
    entries.push_back({entry.name, within([&] { return cat("zip entry ", in_quotes(entry.name)); },
                                          [&] { return extract_zip_entry(opened.get(), entry, archive); })});
  }
  return entries;
}

Bytes write_zip(const std::vector<ZipEntry>& entries) {
  if (entries.empty()) {  // libzip would write nothing at all
    std::vector<char> end_record{'P', 'K', 5, 6};
    end_record.resize(22);
    return Bytes::of(std::move(end_record));
  }
  const ZipSource target = zip_source_over({});
  ZipArchive archive = open_zip(target, ZIP_TRUNCATE);
  for (const ZipEntry& entry : entries) add_zip_entry(archive.get(), entry);
  if (zip_close(archive.get()) != 0) fail("cannot write a zip archive: ", zip_strerror(archive.get()));
  std::ignore = archive.release();  // closing has freed it
  return zip_source_contents(target.get());
}

}  // namespace opfit
