#include "format/model/file_layout.hpp"

#include <map>

namespace opfit::format {
namespace {

constexpr size_t payload_alignment = 16;

// The data that follows the flatbuffer's tables.
class Tail {
 public:
  explicit Tail(uint64_t start) : end_(start) {}

  // Where the data starts in the file. A view that has been placed before is not placed again.
  uint64_t place(const Bytes& data, bool with_length) {
    const auto [known, is_new] = positions_.try_emplace({data.empty() ? nullptr : data.data(), data.size()});
    if (!is_new) return known->second;
    const size_t length_size = with_length ? sizeof(flatbuffers::uoffset_t) : 0;
    std::vector<uint8_t> gap(flatbuffers::PaddingBytes(end_ + length_size, payload_alignment));
    for (size_t byte = 0; byte < length_size; ++byte) gap.push_back(static_cast<uint8_t>(data.size() >> (8 * byte)));
    append(Bytes::of(std::move(gap)));
    known->second = end_;
    append(data);
    return known->second;
  }

  void append(const Bytes& part) {
    if (!part.empty()) parts.push_back(part);
    end_ += part.size();
  }

  std::vector<Bytes> parts;

 private:
  uint64_t end_;
  std::map<std::pair<const std::byte*, size_t>, uint64_t> positions_;
};

}  // namespace

void FileLayout::add_vector(flatbuffers::voffset_t field, const Bytes& data) {
  builder_.AddElement<flatbuffers::uoffset_t>(field, 1, 0);
  vectors_.push_back({builder_.GetSize(), data});
}

void FileLayout::add_range(flatbuffers::voffset_t offset_field, flatbuffers::voffset_t size_field, const Bytes& data) {
  builder_.AddElement<uint64_t>(size_field, data.size(), 0);
  builder_.AddElement<uint64_t>(offset_field, 1, 0);
  ranges_.push_back({builder_.GetSize(), data});
}

std::vector<Bytes> FileLayout::finish() {
  const auto tables = std::make_shared<flatbuffers::DetachedBuffer>(builder_.Release());
  Tail tail(tables->size());
  for (const auto& [field_from_end, data] : vectors_) {
    const size_t field = tables->size() - field_from_end;
    const uint64_t length_field = tail.place(data, true) - sizeof(flatbuffers::uoffset_t);
    flatbuffers::WriteScalar(tables->data() + field, static_cast<flatbuffers::uoffset_t>(length_field - field));
  }
  for (const auto& [field_from_end, data] : ranges_)
    flatbuffers::WriteScalar(tables->data() + tables->size() - field_from_end, tail.place(data, false));
  tail.append(Bytes::of(std::vector<uint8_t>(final_padding)));
  tail.parts.insert(tail.parts.begin(), Bytes(tables, std::as_bytes(std::span(tables->data(), tables->size()))));
  return std::move(tail.parts);
}

uint64_t total_size(const std::vector<Bytes>& parts) {
  uint64_t size = 0;
  for (const Bytes& part : parts) size += part.size();
  return size;
}

}  // namespace opfit::format
