#include "targets/tflite_micro/placement.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

namespace opfit::targets::micro {
namespace {

// Ranges of bytes, merged where they touch.
class ByteRanges {
 public:
  void add(size_t begin, size_t end) {
    for (auto next = begins_.lower_bound(begin); next != begins_.end() && next->second <= end;
         next = begins_.erase(next)) {
      begin = std::min(begin, next->second);
      end = std::max(end, next->first);
    }
    begins_[end] = begin;
  }

  size_t first_gap(size_t from, size_t bytes) const {
    for (auto next = begins_.upper_bound(from); next != begins_.end() && next->second < from + bytes; ++next)
      from = next->first;
    return from;
  }

 private:
  std::map<size_t, size_t> begins_;  // by end
};

// The bytes that are taken at each step. A buffer meets those that are live at its first step and those that start
// during its life. A segment tree over the steps gives both as a few sets of ranges, however many buffers there are.
class Occupancy {
 public:
  explicit Occupancy(size_t steps) : steps_(steps), live_(2 * steps), starting_(2 * steps) {}

  void add(const ArenaBuffer& buffer, size_t offset) {
    for (const size_t node : nodes_covering(buffer)) live_[node].add(offset, offset + buffer.bytes);
    for (const size_t node : nodes_above(buffer.first)) starting_[node].add(offset, offset + buffer.bytes);
  }

  size_t lowest_free_offset(const ArenaBuffer& buffer) const {
    std::vector<const ByteRanges*> taken;
    for (const size_t node : nodes_above(buffer.first)) taken.push_back(&live_[node]);
    for (const size_t node : nodes_covering(buffer)) taken.push_back(&starting_[node]);
    for (size_t offset = 0;;) {
      const size_t tried = offset;
      for (const ByteRanges* ranges : taken) offset = ranges->first_gap(offset, buffer.bytes);
      if (offset == tried) return offset;
    }
  }

 private:
  std::vector<size_t> nodes_above(size_t step) const {
    std::vector<size_t> nodes;
    for (size_t node = steps_ + step; node > 0; node /= 2) nodes.push_back(node);
    return nodes;
  }

  std::vector<size_t> nodes_covering(const ArenaBuffer& buffer) const {
    std::vector<size_t> nodes;
    for (size_t low = steps_ + buffer.first, high = steps_ + buffer.last + 1; low < high; low /= 2, high /= 2) {
      if (low % 2 == 1) nodes.push_back(low++);
      if (high % 2 == 1) nodes.push_back(--high);
    }
    return nodes;
  }

  size_t steps_;
  std::vector<ByteRanges> live_;
  std::vector<ByteRanges> starting_;
};

}  // namespace

BufferLayout place_greedily(const std::vector<ArenaBuffer>& buffers) {
  if (buffers.empty()) return {};
  std::vector<size_t> order(buffers.size());
  std::iota(order.rbegin(), order.rend(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) {
    return std::pair(buffers[i].offline_offset.has_value(), buffers[i].bytes);
  });
  Occupancy occupancy(std::ranges::max(buffers, {}, &ArenaBuffer::last).last + 1);
  BufferLayout layout{std::vector<size_t>(buffers.size())};
  for (const size_t i : order) {
    const ArenaBuffer& buffer = buffers[i];
    if (buffer.bytes == 0) continue;
    layout.offsets[i] = buffer.offline_offset ? *buffer.offline_offset : occupancy.lowest_free_offset(buffer);
    occupancy.add(buffer, layout.offsets[i]);
    layout.bytes = std::max(layout.bytes, layout.offsets[i] + buffer.bytes);
  }
  return layout;
}

}  // namespace opfit::targets::micro
