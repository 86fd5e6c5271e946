#include "format/model/unknown_bytes.hpp"

#include <algorithm>
#include <array>

#include "format/model/bytecode.hpp"
#include "format/model/file_layout.hpp"

namespace opfit::format {
namespace {

// Whether the options hold a number of this type, at a multiple of `step`, that is a position in one of the ranges.
template <class Number>
bool holds_offset_into(const Bytes& options, size_t step, const std::vector<FileRange>& ranges) {
  // In long options some number would always match by chance, so only both ends are searched.
  constexpr size_t searched = 256;
  const auto end_of = [](const FileRange& range) { return range.offset + range.data.size(); };
  for (size_t at = 0; at + sizeof(Number) <= options.size(); at += step) {
    if (at == searched && options.size() > 2 * searched) at = (options.size() - searched) / step * step;
    Number number;
    std::memcpy(&number, options.data() + at, sizeof(Number));
    const auto range = std::ranges::upper_bound(ranges, uint64_t{number}, {}, end_of);
    if (range != ranges.end() && number >= range->offset - range->zeros_before) return true;
  }
  return false;
}

bool may_point_into(const Node& node, const std::vector<FileRange>& ranges) {
  if (!node.custom || !node.custom->kind.empty() || bytecode_address(node)) return false;
  const Bytes& options = node.custom->options;
  return is_dispatch_op(node) || holds_offset_into<uint16_t>(options, 2, ranges) ||
         holds_offset_into<uint32_t>(options, 1, ranges) || holds_offset_into<uint64_t>(options, 1, ranges);
}

// A flatbuffer may end in a small table that nothing refers to, right after its vtable. Gives the end of that table, or
// `start` if there is none. The vtable must begin by `start`, give or take its padding.
uint64_t skip_unused_table(const Bytes& file, uint64_t start) {
  constexpr size_t largest = 64;
  for (uint64_t table = start; table < start + largest && table + sizeof(uint32_t) <= file.size(); table += 4) {
    uint32_t distance = 0;
    std::memcpy(&distance, file.data() + table, sizeof(distance));
    std::array<uint16_t, 2> sizes{};  // of the vtable and the table
    if (distance < sizeof(sizes) || distance > std::min<uint64_t>(table, largest) || table - distance > start + 2)
      continue;
    std::memcpy(sizes.data(), file.data() + table - distance, sizeof(sizes));
    if (sizes[0] == distance && sizes[1] >= sizeof(distance) && sizes[1] <= largest) return table + sizes[1];
  }
  return start;
}

}  // namespace

std::vector<FileRange> find_unknown_bytes(const Source& source, uint64_t start, uint64_t end) {
  start = skip_unused_table(source.file(), start);
  std::vector<FileRange> found;
  const auto look_up_to = [&](uint64_t stop) {
    if (stop <= start) return;
    const Bytes gap = source.file().slice(start, stop - start);
    const size_t zeros = gap.text().find_first_not_of('\0');
    if (zeros != std::string_view::npos) found.push_back({start + zeros, gap.slice(zeros, gap.size() - zeros), zeros});
  };
  for (const auto& [offset, size] : source.payloads()) {
    look_up_to(std::min(offset, end));
    start = std::max(start, offset + size);
  }
  look_up_to(end);
  return found;
}

void append_unknown_bytes(const Model& model, std::vector<Bytes>& parts, uint64_t zeros_at_end) {
  if (model.unknown_bytes.empty()) return;
  for (const Graph& graph : model.subgraphs)
    for (const Node& node : graph.nodes())
      if (may_point_into(node, model.unknown_bytes))
        fail("the options of ", node.label(), " may hold the offset of data that follows the model. ",
             "That data would move, and opfit cannot update these options");

  constexpr uint64_t alignment = 16;
  uint64_t end = total_size(parts);
  for (const FileRange& range : model.unknown_bytes) {
    uint64_t zeros = range.zeros_before - std::min(range.zeros_before, zeros_at_end);
    zeros += (range.offset - end - zeros) % alignment;
    if (zeros > 0) parts.push_back(Bytes::of(std::vector<uint8_t>(zeros)));
    parts.push_back(range.data);
    end += zeros + range.data.size();
    zeros_at_end = 0;
  }
}

}  // namespace opfit::format
