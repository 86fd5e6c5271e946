#include "format/zip_archive.hpp"

#include <minizip/unzip.h>
#include <minizip/zip.h>

#include <algorithm>
#include <cstring>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/temporary_file.hpp"

namespace opfit {
namespace {

constexpr size_t zip_piece_size = size_t{1} << 22;

// What minizip takes for a file. It reads `contents`, and writes into `written`.
struct MemoryFile {
  std::span<const std::byte> contents;
  std::vector<std::byte> written;
  uint64_t position = 0;

  static MemoryFile& of(void* stream) { return *static_cast<MemoryFile*>(stream); }

  static uLong read(void*, void* stream, void* destination, uLong size) {
    MemoryFile& file = of(stream);
    size = std::min<uint64_t>(size, file.contents.size() - file.position);
    std::copy_n(file.contents.data() + file.position, size, static_cast<std::byte*>(destination));
    file.position += size;
    return size;
  }

  static uLong write(void*, void* stream, const void* source, uLong size) {
    MemoryFile& file = of(stream);
    file.written.resize(std::max<size_t>(file.written.size(), file.position + size));
    std::copy_n(static_cast<const std::byte*>(source), size, file.written.data() + file.position);
    file.contents = file.written;
    file.position += size;
    return size;
  }

  static long seek(void*, void* stream, ZPOS64_T offset, int origin) {
    MemoryFile& file = of(stream);
    if (origin != ZLIB_FILEFUNC_SEEK_SET)
      offset += origin == ZLIB_FILEFUNC_SEEK_CUR ? file.position : file.contents.size();
    if (offset > file.contents.size()) return -1;
    file.position = offset;
    return 0;
  }

  zlib_filefunc64_def functions() {
    const auto succeed = [](void*, void*) { return 0; };
    return {.zopen64_file = [](void* self, const void*, int) { return self; },
            .zread_file = read,
            .zwrite_file = write,
            .ztell64_file = [](void*, void* stream) -> ZPOS64_T { return of(stream).position; },
            .zseek64_file = seek,
            .zclose_file = succeed,
            .zerror_file = succeed,
            .opaque = this};
  }
};

// A large entry goes through an unnamed file, so that it need not be in memory all at once.
Bytes extract_zip_entry(unzFile archive, const unz_file_info64& entry, const Bytes& source) {
  require((entry.flag & 1) == 0, "it is encrypted");
  require(entry.compression_method == 0 || entry.compression_method == Z_DEFLATED, "it is compressed by method ",
          entry.compression_method, "; use deflate, or no compression");
  require(unzOpenCurrentFile(archive) == UNZ_OK, "its header is damaged");
  const uint64_t size = entry.uncompressed_size;
  const Descriptor spool = size > size_t{32} << 20 ? unnamed_temporary_file() : Descriptor();
  std::vector<std::byte> data(spool.is_open() ? zip_piece_size : size);
  for (uint64_t total = 0; total < size;) {
    const int count = unzReadCurrentFile(archive, data.data(), data.size());
    require(count > 0 && (spool.is_open() || static_cast<uint64_t>(count) == size),
            "it is damaged, or its size is not the declared ", size, " bytes");
    total += count;
    if (!spool.is_open()) continue;
    spool.write({Bytes(nullptr, std::span(data).first(count))});
    release_pages(source);
  }
  require(unzCloseCurrentFile(archive) == UNZ_OK, "its checksum is wrong");
  return spool.is_open() ? spool.map() : Bytes::of(std::move(data));
}

bool add_zip_entry(zipFile archive, const ZipEntry& entry) {
  constexpr uLong first_of_january_1980 = 0x21 << 16, readable_file = 0100644UL << 16, made_on_unix = 3 << 8 | 45;
  constexpr uLong name_is_utf8 = 1 << 11;
  const zip_fileinfo facts{.dosDate = first_of_january_1980, .external_fa = readable_file};
  if (entry.name.size() > UINT16_MAX ||
      zipOpenNewFileInZip4_64(archive, entry.name.c_str(), &facts, nullptr, 0, nullptr, 0, nullptr, 0, 0, 0, 0, 0, 0,
                              nullptr, 0, made_on_unix, printable(entry.name) == entry.name ? name_is_utf8 : 0,
                              entry.data.size() >= UINT32_MAX ? 1 : 0) != ZIP_OK)
    return false;
  for (size_t first = 0; first < entry.data.size(); first += zip_piece_size)
    if (zipWriteInFileInZip(archive, entry.data.data() + first, std::min(zip_piece_size, entry.data.size() - first)) !=
        ZIP_OK)
      return false;
  return zipCloseFileInZip(archive) == ZIP_OK;
}

}  // namespace

std::vector<ZipEntry> read_zip(const Bytes& archive, uint64_t max_expansion) {
  require(!archive.empty(), "the zip archive is empty");
  if (archive.text().starts_with("PK\5\6")) return {};  // minizip cannot open an archive without entries
  MemoryFile file{archive.span()};
  zlib_filefunc64_def functions = file.functions();
  const std::unique_ptr<void, decltype(&unzClose)> opened(unzOpen2_64("", &functions), unzClose);
  unz_global_info64 directory{};
  require(opened && unzGetGlobalInfo64(opened.get(), &directory) == UNZ_OK,
          "cannot open the zip archive: it is cut short or damaged");
  uint64_t allowance = archive.size() + max_expansion;
  std::vector<ZipEntry> entries;
  std::vector<char> name(size_t{UINT16_MAX} + 1);
  while (entries.size() < directory.number_entry) {
    unz_file_info64 entry{};
    require(
        (entries.empty() ? unzGoToFirstFile : unzGoToNextFile)(opened.get()) == UNZ_OK &&
            unzGetCurrentFileInfo64(opened.get(), &entry, name.data(), name.size(), nullptr, 0, nullptr, 0) == UNZ_OK,
        "the zip archive's directory is damaged");
    require(entry.uncompressed_size <= allowance, "the zip archive expands by more than the limit of ", max_expansion,
            " bytes");
    allowance -= entry.uncompressed_size;
    entries.push_back({name.data(), within([&] { return cat("zip entry ", in_quotes(name.data())); },
                                           [&] { return extract_zip_entry(opened.get(), entry, archive); })});
  }
  return entries;
}

Bytes write_zip(const std::vector<ZipEntry>& entries) {
  constexpr size_t max_header_size = 256;
  MemoryFile file;
  size_t max_size = max_header_size;
  for (const ZipEntry& entry : entries) max_size += max_header_size + 2 * entry.name.size() + entry.data.size();
  file.written.reserve(max_size);  // so that nothing throws inside minizip
  zlib_filefunc64_def functions = file.functions();
  zipFile archive = zipOpen2_64("", APPEND_STATUS_CREATE, nullptr, &functions);
  const bool has_all =
      std::ranges::all_of(entries, [&](const ZipEntry& entry) { return add_zip_entry(archive, entry); });
  require(zipClose(archive, nullptr) == ZIP_OK && has_all, "cannot write a zip archive");
  return Bytes::of(std::move(file.written));
}

}  // namespace opfit
