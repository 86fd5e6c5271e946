#include "format/model/source.hpp"

#include <algorithm>

namespace opfit::format {
namespace {

// A file without shared data expands to at most its own size. The rest allows for writers that share names and shapes.
constexpr uint64_t unfolding_factor = 4;
constexpr uint64_t unfolding_slack = 4 << 20;

}  // namespace

size_t checked_index(int64_t index, size_t count, std::string_view noun) {
  if (index < 0 || static_cast<uint64_t>(index) >= count)
    fail(noun, " index ", index, " is out of range for ", count_of(count, noun));
  return index;
}

void require_known_slots(const void* table, size_t slots, std::string_view name) {
  using flatbuffers::voffset_t;
  const uint8_t* vtable = static_cast<const flatbuffers::Table*>(table)->GetVTable();
  const size_t end = flatbuffers::ReadScalar<voffset_t>(vtable);
  // Writers end a vtable soon after its last field. The limit keeps one long shared vtable from costing quadratic time.
  constexpr size_t longest_vtable = 512;
  require(end <= longest_vtable, name, " has far more fields than its schema");
  for (size_t slot = slots; 4 + 2 * slot < end; ++slot)
    require(flatbuffers::ReadScalar<voffset_t>(vtable + 4 + 2 * slot) == 0, name, " has a field in slot ", slot,
            ", from a newer schema than this version of opfit knows");
}

Source::Source(Bytes file, FileFormat format)
    : file_(std::move(file)), format_(format), allowance_(unfolding_factor * file_.size() + unfolding_slack) {}

void Source::charge(size_t bytes) {
  require(bytes <= allowance_, "the file reuses its own bytes so often that it unfolds to more than ", unfolding_factor,
          " times its size");
  allowance_ -= bytes;
}

void Source::take(const void* address, size_t size) {
  charge(size);
  extent_ = std::max(extent_, position_of(address) + size);
}

std::string Source::text(const flatbuffers::String* stored) {
  if (stored == nullptr) return {};
  take(stored->Data(), stored->size());
  return stored->str();
}

std::optional<std::string> Source::optional_text(const flatbuffers::String* stored) {
  if (stored == nullptr) return std::nullopt;
  return text(stored);
}

Shape Source::shape(const flatbuffers::Vector<int32_t>* stored, Dim lowest) {
  require_rank_within_limit(flatbuffers::VectorLength(stored));
  Shape dims(numbers<Dim>(stored));
  for (const Dim size : dims) require(size >= lowest, "the shape ", dims, " has a negative dimension");
  return dims;
}

Bytes Source::payload(const flatbuffers::Vector<uint8_t>* stored, uint64_t offset, uint64_t size) {
  if (stored != nullptr && stored->size() > 0) {
    offset = position_of(stored->Data());
    size = stored->size();
  }
  if (offset <= 1 || size == 0) return {};
  require(offset <= file_.size() && size <= file_.size() - offset, "its ", size, " bytes at offset ", offset,
          " lie beyond the end of the file, which may be truncated");
  // Identical views stay shared when written, so they count once.
  if (payloads_.emplace(offset, size).second) take(file_.data() + offset, size);
  return file_.slice(offset, size);
}

}  // namespace opfit::format
