// The zip format, on top of zlib. Of Debian 12's zip libraries, libzip links OpenSSL and minizip misreads ZIP64.
#include "format/zip_archive.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <functional>

#include "base/error.hpp"
#include "base/temporary_file.hpp"

namespace opfit {
namespace {

constexpr std::string_view local_signature = "PK\3\4", central_signature = "PK\1\2", end_signature = "PK\5\6";
constexpr std::string_view end64_signature = "PK\6\6", locator_signature = "PK\6\7";
constexpr uint64_t in_zip64_field = UINT32_MAX;  // stands for a number that needs 64 bits
constexpr uint64_t zip64_field_id = 1, stored_method = 0;
constexpr size_t zip_piece_size = size_t{1} << 22;

std::string_view zip_part(std::string_view bytes, uint64_t offset, uint64_t size) {
  require(offset <= bytes.size() && size <= bytes.size() - offset, "the zip archive is cut short or damaged");
  return bytes.substr(offset, size);
}

uint64_t zip_number(std::string_view bytes, uint64_t offset, size_t size) {
  uint64_t number = 0;
  std::memcpy(&number, zip_part(bytes, offset, size).data(), size);
  return number;
}

std::string_view zip_record(std::string_view bytes, uint64_t offset, std::string_view signature, size_t size) {
  const std::string_view record = zip_part(bytes, offset, size);
  require(record.starts_with(signature), "the zip archive is damaged");
  return record;
}

uLong with_checksum_of(uLong checksum, std::span<const std::byte> data) {
  return data.empty() ? checksum : crc32_z(checksum, reinterpret_cast<const Bytef*>(data.data()), data.size());
}

std::string_view central_directory(std::string_view archive) {
  constexpr size_t end_size = 22, locator_size = 20, end64_size = 56;
  const size_t tail = archive.size() - std::min<size_t>(archive.size(), end_size + UINT16_MAX);  // with a comment
  const size_t found = archive.size() < end_size
                           ? std::string_view::npos
                           : archive.substr(tail).rfind(end_signature, archive.size() - tail - end_size);
  require(found != std::string_view::npos, "cannot open the zip archive: it is cut short or damaged");
  const size_t end = tail + found;
  if (end < locator_size || !archive.substr(end - locator_size).starts_with(locator_signature))
    return zip_part(archive, zip_number(archive, end + 16, 4), zip_number(archive, end + 12, 4));
  const std::string_view end64 = zip_record(archive, zip_number(archive, end - 12, 8), end64_signature, end64_size);
  return zip_part(archive, zip_number(end64, 48, 8), zip_number(end64, 40, 8));
}

struct DirectoryEntry {
  // Takes one from the front of the directory.
  explicit DirectoryEntry(std::string_view& directory) {
    const std::string_view header = zip_record(directory, 0, central_signature, 46);
    is_encrypted = (zip_number(header, 8, 2) & 1) != 0;
    method = zip_number(header, 10, 2);
    checksum = zip_number(header, 16, 4);
    packed_size = zip_number(header, 20, 4);
    size = zip_number(header, 24, 4);
    offset = zip_number(header, 42, 4);
    name = zip_part(directory, header.size(), zip_number(header, 28, 2));
    const std::string_view extra = zip_part(directory, header.size() + name.size(), zip_number(header, 30, 2));
    directory.remove_prefix(
        zip_part(directory, 0, header.size() + name.size() + extra.size() + zip_number(header, 32, 2)).size());
    for (size_t field = 0; field + 4 <= extra.size(); field += 4 + zip_number(extra, field + 2, 2)) {
      if (zip_number(extra, field, 2) != zip64_field_id) continue;
      size_t next = field + 4;
      for (uint64_t* number : {&size, &packed_size, &offset})
        if (*number == in_zip64_field) *number = zip_number(extra, std::exchange(next, next + 8), 8);
    }
  }

  std::string_view name;
  bool is_encrypted = false;
  uint64_t method = 0, checksum = 0, packed_size = 0, size = 0, offset = 0;
};

// Gives the contents to `take`, piece by piece.
void inflate_pieces(std::string_view packed, const std::function<void(std::span<const std::byte>)>& take) {
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> ender(&stream, inflateEnd);
  constexpr size_t max_ratio = 1032;  // of deflate
  std::vector<std::byte> piece(std::min(zip_piece_size, max_ratio * packed.size() + 1));
  for (int status = Z_OK; status != Z_STREAM_END;) {
    const std::string_view next = packed.substr(stream.total_in, zip_piece_size);
    stream.next_in = reinterpret_cast<const Bytef*>(next.data());
    stream.avail_in = next.size();
    stream.next_out = reinterpret_cast<Bytef*>(piece.data());
    stream.avail_out = piece.size();
    status = inflate(&stream, Z_NO_FLUSH);
    require(status == Z_OK || status == Z_STREAM_END, "its compressed data is damaged");
    take(std::span(piece).first(piece.size() - stream.avail_out));
  }
}

// A large entry goes through an unnamed file, so that it need not be in memory all at once.
Bytes extract_zip_entry(const Bytes& archive, const DirectoryEntry& entry) {
  require(!entry.is_encrypted, "it is encrypted");
  require(entry.method == stored_method || entry.method == Z_DEFLATED, "it is compressed by method ", entry.method,
          "; use deflate, or no compression");
  const std::string_view header = zip_record(archive.text(), entry.offset, local_signature, 30);
  const uint64_t start = entry.offset + header.size() + zip_number(header, 26, 2) + zip_number(header, 28, 2);
  const std::string_view packed = zip_part(archive.text(), start, entry.packed_size);

  const Descriptor spool = entry.size > size_t{32} << 20 ? unnamed_temporary_file() : Descriptor();
  std::vector<std::byte> data;
  if (!spool.is_open()) data.reserve(entry.size);
  uint64_t total = 0, checksum = 0;
  const auto take = [&](std::span<const std::byte> piece) {
    total += piece.size();
    require(total <= entry.size, "its size is not the declared ", entry.size, " bytes");
    checksum = with_checksum_of(checksum, piece);
    if (spool.is_open()) {
      spool.write({Bytes(nullptr, piece)});
      release_pages(archive);
    } else {
      data.insert(data.end(), piece.begin(), piece.end());
    }
  };
  if (entry.method == Z_DEFLATED) inflate_pieces(packed, take);
  for (size_t first = 0; entry.method == stored_method && first < packed.size(); first += zip_piece_size)
    take(archive.span().subspan(start + first, std::min(zip_piece_size, packed.size() - first)));
  require(total == entry.size, "its size is not the declared ", entry.size, " bytes");
  require(checksum == entry.checksum, "its checksum is wrong");
  return spool.is_open() ? spool.map() : Bytes::of(std::move(data));
}

// Each number with its size in bytes. One that does not fit becomes all ones.
std::string zip_numbers(std::initializer_list<std::pair<uint64_t, size_t>> numbers) {
  std::string bytes;
  for (const auto& [number, size] : numbers) {
    const uint64_t held = std::min(number, UINT64_MAX >> (64 - 8 * size));
    bytes.append(reinterpret_cast<const char*>(&held), size);
  }
  return bytes;
}

}  // namespace

std::vector<ZipEntry> read_zip(const Bytes& archive, uint64_t max_expansion) {
  require(!archive.empty(), "the zip archive is empty");
  uint64_t allowance = archive.size() + max_expansion;
  std::vector<ZipEntry> entries;
  for (std::string_view directory = central_directory(archive.text()); !directory.empty();) {
    const DirectoryEntry entry(directory);
    const uint64_t cost = std::max(entry.size, entry.packed_size);
    require(cost <= allowance, "the zip archive expands by more than the limit of ", max_expansion, " bytes");
    allowance -= cost;
    entries.push_back({std::string(entry.name), within([&] { return cat("zip entry ", in_quotes(entry.name)); },
                                                       [&] { return extract_zip_entry(archive, entry); })});
  }
  return entries;
}

Bytes write_zip(const std::vector<ZipEntry>& entries, size_t alignment) {
  constexpr uint64_t plain_version = 10, zip64_version = 45, on_unix = 3 << 8, name_is_utf8 = 1 << 11;
  constexpr uint64_t first_of_january_1980 = 0x21 << 16, readable_file = 0100644U << 16, max_headers_size = 256;
  const auto archive = std::make_shared<std::string>();
  std::string directory;
  size_t max_size = max_headers_size;
  for (const ZipEntry& entry : entries)
    max_size += max_headers_size + 2 * alignment + 2 * entry.name.size() + entry.data.size();
  archive->reserve(max_size);
  const bool is_zip64 = max_size >= in_zip64_field || entries.size() >= UINT16_MAX;
  const uint64_t version = is_zip64 ? zip64_version : plain_version;
  const auto narrow = [&](uint64_t number) {
    return std::pair<uint64_t, size_t>(is_zip64 ? in_zip64_field : number, 4);
  };

  for (const auto& [name, data] : entries) {
    require(name.size() <= UINT16_MAX, "a name of ", name.size(), " bytes is too long for a zip archive");
    const uint64_t offset = archive->size();
    std::string extra =
        is_zip64 ? zip_numbers({{zip64_field_id, 2}, {24, 2}, {data.size(), 8}, {data.size(), 8}, {offset, 8}}) : "";
    if (alignment > 1) {
      constexpr size_t header_size = 30 + 4, padding_field_id = 0xd935;  // as Android's zipalign has it
      const size_t padding = 2 * alignment - (offset + header_size + name.size() + extra.size()) % alignment;
      extra += zip_numbers({{padding_field_id, 2}, {padding, 2}, {alignment, 2}}) + std::string(padding - 2, '\0');
    }
    const std::string common =
        zip_numbers({{version, 2}, {printable(name) == name ? name_is_utf8 : 0, 2}, {stored_method, 2}}) +
        zip_numbers({{first_of_january_1980, 4}, {with_checksum_of(0, data.span()), 4}}) +
        zip_numbers({narrow(data.size()), narrow(data.size()), {name.size(), 2}, {extra.size(), 2}});
    archive->append(cat(local_signature, common, name, extra)).append(data.text());
    directory += cat(central_signature, zip_numbers({{on_unix | zip64_version, 2}}), common,
                     zip_numbers({{0, 6}, {readable_file, 4}, narrow(offset)}), name, extra);
  }

  const uint64_t count = entries.size(), start = archive->size(), size = directory.size();
  *archive += directory;
  if (is_zip64)
    *archive += cat(end64_signature, zip_numbers({{44, 8}, {version, 2}, {version, 2}, {0, 8}}),
                    zip_numbers({{count, 8}, {count, 8}, {size, 8}, {start, 8}}), locator_signature,
                    zip_numbers({{0, 4}, {start + size, 8}, {1, 4}}));
  *archive += cat(end_signature, zip_numbers({{0, 4}, {count, 2}, {count, 2}, {size, 4}, {start, 4}, {0, 2}}));
  return {archive, std::as_bytes(std::span(*archive))};
}

}  // namespace opfit
