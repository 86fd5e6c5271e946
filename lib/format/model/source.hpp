#pragma once

#include <flatbuffers/flatbuffers.h>

#include <cstring>
#include <optional>
#include <set>

#include "ir/model.hpp"

namespace opfit::format {

template <class Table>
using TableList = flatbuffers::Vector<flatbuffers::Offset<Table>>;

// Checks an index read from a file. Throws unless it is below `count`.
size_t checked_index(int64_t index, size_t count, std::string_view noun);

// Throws if a table has a field beyond its first `slots` slots.
void require_known_slots(const void* table, size_t slots, std::string_view name);

// The number of slots in a table, given its last field's VT_ constant.
constexpr size_t slots_through(flatbuffers::voffset_t field) { return field / 2 - 1; }

// Calls `visit(table)` for each table of an optional list. Errors are prefixed with the noun and the index.
template <class Table, class Visit>
void for_each_table(const TableList<Table>* list, std::string_view noun, const Visit& visit) {
  for (flatbuffers::uoffset_t index = 0; list != nullptr && index < list->size(); ++index)
    within([&] { return cat(noun, " ", index); }, [&] { visit(*list->Get(index)); });
}

// A verified model file. Every byte read from it counts against a limit, because many offsets may point to the same
// bytes, and a small file could otherwise expand into a huge model. Absent vectors and strings read as empty.
class Source {
 public:
  Source(Bytes file, FileFormat format);

  FileFormat format() const { return format_; }
  const Bytes& file() const { return file_; }
  // The end of the furthest data read so far.
  size_t extent() const { return extent_; }
  // The offset and size of each payload read so far.
  const std::set<std::pair<uint64_t, uint64_t>>& payloads() const { return payloads_; }

  void charge(size_t bytes);

  std::string text(const flatbuffers::String* stored);
  std::optional<std::string> optional_text(const flatbuffers::String* stored);
  Shape shape(const flatbuffers::Vector<int32_t>* stored, Dim lowest = 0);

  template <class To, class Stored>
  std::vector<To> numbers(const flatbuffers::Vector<Stored>* stored) {
    if (stored == nullptr) return {};
    take(stored->Data(), stored->size() * sizeof(Stored));
    std::vector<To> values(stored->size());
    for (size_t i = 0; i < values.size(); ++i) {
      Stored value;  // the verifier does not check the alignment of 64-bit elements
      std::memcpy(&value, stored->Data() + i * sizeof(Stored), sizeof(Stored));
      values[i] = static_cast<To>(value);
    }
    return values;
  }

  // A view of an inline vector or, without one, of the range that `offset` and `size` give.
  Bytes payload(const flatbuffers::Vector<uint8_t>* stored, uint64_t offset = 0, uint64_t size = 0);

 private:
  size_t position_of(const void* address) const { return static_cast<const std::byte*>(address) - file_.data(); }
  void take(const void* address, size_t size);

  Bytes file_;
  FileFormat format_;
  uint64_t allowance_;
  size_t extent_ = 0;
  std::set<std::pair<uint64_t, uint64_t>> payloads_;
};

}  // namespace opfit::format
