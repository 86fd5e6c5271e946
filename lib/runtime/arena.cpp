#include "runtime/arena.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "ir/shape.hpp"

namespace opfit::runtime {
namespace {

// Best fit, with neighbouring gaps merged.
class FreeList {
 public:
  size_t end() const { return end_; }

  size_t take(size_t bytes) {
    const auto fit = by_size_.lower_bound({bytes, 0});
    if (fit != by_size_.end()) {
      const auto [size, offset] = *fit;
      erase(offset, size);
      if (size > bytes) insert(offset + bytes, size - bytes);
      return offset;
    }
    const size_t offset = absorb_gap_before(end_);
    end_ = checked_add(static_cast<Dim>(offset), static_cast<Dim>(bytes));
    return offset;
  }

  void give_back(size_t offset, size_t bytes) {
    size_t stop = offset + bytes;
    if (const auto after = by_offset_.find(stop); after != by_offset_.end()) {
      stop += after->second;
      erase(after->first, after->second);
    }
    const size_t start = absorb_gap_before(offset);
    insert(start, stop - start);
  }

 private:
  // Removes the gap that ends at `offset`, if there is one, and gives where the free space then starts.
  size_t absorb_gap_before(size_t offset) {
    const auto after = by_offset_.lower_bound(offset);
    if (after == by_offset_.begin()) return offset;
    const auto [start, size] = *std::prev(after);
    if (start + size != offset) return offset;
    erase(start, size);
    return start;
  }

  void insert(size_t offset, size_t size) {
    by_offset_[offset] = size;
    by_size_.emplace(size, offset);
  }

  void erase(size_t offset, size_t size) {
    by_offset_.erase(offset);
    by_size_.erase({size, offset});
  }

  std::map<size_t, size_t> by_offset_;
  std::set<std::pair<size_t, size_t>> by_size_;
  size_t end_ = 0;
};

}  // namespace

ArenaPlan plan_arena(const std::vector<Lifetime>& lifetimes) {
  std::vector<std::tuple<size_t, bool, size_t>> events;  // step, whether the lifetime ends, its index
  for (size_t i = 0; i < lifetimes.size(); ++i) {
    events.emplace_back(lifetimes[i].first, false, i);
    events.emplace_back(lifetimes[i].last, true, i);
  }
  std::ranges::sort(events);

  FreeList gaps;
  std::vector<size_t> offsets(lifetimes.size());
  for (const auto& [step, leaves, i] : events) {
    const size_t bytes = std::max<size_t>(1, (lifetimes[i].bytes + alignment - 1) / alignment) * alignment;
    if (leaves)
      gaps.give_back(offsets[i], bytes);
    else
      offsets[i] = gaps.take(bytes);
  }
  return {std::move(offsets), gaps.end()};
}

}  // namespace opfit::runtime
