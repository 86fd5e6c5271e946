#include "format/model/appended_zip.hpp"

#include <algorithm>
#include <cstring>
#include <limits>
#include <optional>

#include "base/error.hpp"
#include "format/zip_archive.hpp"

// To move an archive, its offsets are patched, and all other bytes are kept.
namespace opfit::format {
namespace {

constexpr std::string_view local_header_magic = "PK\3\4";
constexpr std::string_view directory_entry_magic = "PK\1\2";
constexpr std::string_view end_record_magic = "PK\5\6";
constexpr std::string_view zip64_locator_magic = "PK\6\7";
constexpr size_t directory_entry_size = 46;
constexpr size_t end_record_size = 22;
constexpr size_t zip64_locator_size = 20;
constexpr std::string_view damaged_zip = "the zip archive after the model is truncated or damaged";

template <class T>
T zip_field(std::string_view bytes, size_t position) {
  require(position + sizeof(T) <= bytes.size(), damaged_zip);
  T value;
  std::memcpy(&value, bytes.data() + position, sizeof(T));
  return value;
}

std::optional<size_t> find_end_record(std::string_view bytes) {
  constexpr size_t longest_comment = 0xffff;
  if (bytes.size() < end_record_size) return std::nullopt;
  const size_t last = bytes.size() - end_record_size;
  for (size_t comment = 0; comment <= std::min(last, longest_comment); ++comment) {
    const size_t position = last - comment;
    if (bytes.substr(position).starts_with(end_record_magic) && zip_field<uint16_t>(bytes, position + 20) <= comment)
      return position;
  }
  return std::nullopt;
}

bool is_zip64(std::string_view bytes, size_t end_record) {
  return end_record >= zip64_locator_size &&
         bytes.substr(end_record - zip64_locator_size).starts_with(zip64_locator_magic);
}

struct ZipOffsets {
  std::vector<size_t> fields;  // where each offset is stored
  size_t start = 0;            // where the archive begins
  int64_t start_offset = 0;    // that same position, as the archive's offsets count it
};

ZipOffsets find_zip_offsets(std::string_view bytes, size_t end_record) {
  const size_t directory_size = zip_field<uint32_t>(bytes, end_record + 12);
  require(directory_size <= end_record, damaged_zip);
  const size_t directory = end_record - directory_size;
  const int64_t directory_offset = zip_field<uint32_t>(bytes, end_record + 16);
  const int64_t shift = static_cast<int64_t>(directory) - directory_offset;

  ZipOffsets offsets{.fields = {end_record + 16}, .start = directory};
  for (size_t entry = directory; entry != end_record;) {
    require(entry + directory_entry_size <= end_record && bytes.substr(entry).starts_with(directory_entry_magic),
            damaged_zip);
    const auto header = static_cast<size_t>(zip_field<uint32_t>(bytes, entry + 42) + shift);
    require(header < directory && bytes.substr(header).starts_with(local_header_magic), damaged_zip);
    offsets.fields.push_back(entry + 42);
    offsets.start = std::min(offsets.start, header);
    // The name, the extra field and the comment follow.
    entry += directory_entry_size + zip_field<uint16_t>(bytes, entry + 28) + zip_field<uint16_t>(bytes, entry + 30) +
             zip_field<uint16_t>(bytes, entry + 32);
  }
  offsets.start_offset = static_cast<int64_t>(offsets.start) - shift;
  return offsets;
}

Bytes rebase_zip(std::string_view bytes, size_t end_record, int64_t position) {
  const ZipOffsets offsets = find_zip_offsets(bytes, end_record);
  std::vector<char> archive(bytes.begin() + offsets.start, bytes.end());
  for (const size_t field : offsets.fields) {
    const auto moved = static_cast<uint32_t>(zip_field<uint32_t>(bytes, field) - offsets.start_offset + position);
    std::memcpy(&archive[field - offsets.start], &moved, sizeof(moved));
  }
  return Bytes::of(std::move(archive));
}

}  // namespace

DetachedZip detach_zip(const Bytes& file, size_t model_end) {
  const std::string_view tail = file.text().substr(model_end);
  const std::optional<size_t> end_record = find_end_record(tail);
  if (!end_record) {
    constexpr size_t longest_padding = 64;
    require(tail.substr(0, longest_padding).find(local_header_magic) == std::string_view::npos, damaged_zip);
    return {{}, file.size()};
  }
  // An archive that was appended to a very large model has 64-bit offsets, which it does not need on its own.
  if (is_zip64(tail, *end_record))
    return {write_zip(read_zip(file)), model_end + std::min(tail.find(local_header_magic), *end_record)};
  const Bytes archive = rebase_zip(tail, *end_record, 0);
  return {archive, file.size() - archive.size()};
}

Bytes place_zip(const Bytes& archive, uint64_t position) {
  const std::optional<size_t> end_record = find_end_record(archive.text());
  if (!end_record) fail(damaged_zip);
  // If the offsets would exceed 32 bits, they stay relative to the archive, as if it had simply been concatenated.
  if (position + archive.size() >= std::numeric_limits<uint32_t>::max() || is_zip64(archive.text(), *end_record))
    return archive;
  return rebase_zip(archive.text(), *end_record, static_cast<int64_t>(position));
}

}  // namespace opfit::format
