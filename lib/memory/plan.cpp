#include "memory/plan.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <random>

#include "base/interrupt.hpp"

namespace opfit::memory {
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

// The bytes that are taken at each step. An extent meets those that are live at its first step and those that start
// during its life. A segment tree over the steps gives both as a few sets of ranges, however many extents there are.
class Occupancy {
 public:
  explicit Occupancy(size_t steps) : steps_(steps), live_(2 * steps), starting_(2 * steps) {}

  void add(const Block& block, size_t offset) {
    for (const Extent& extent : block.extents) {
      const size_t begin = offset + extent.offset, end = begin + extent.bytes;
      for (const size_t node : nodes_covering(extent)) live_[node].add(begin, end);
      for (const size_t node : nodes_above(extent.first)) starting_[node].add(begin, end);
    }
  }

  size_t lowest_free_offset(const Block& block) const {
    std::vector<std::pair<const ByteRanges*, const Extent*>> taken;
    for (const Extent& extent : block.extents) {
      for (const size_t node : nodes_above(extent.first)) taken.emplace_back(&live_[node], &extent);
      for (const size_t node : nodes_covering(extent)) taken.emplace_back(&starting_[node], &extent);
    }
    for (size_t offset = 0;;) {
      const size_t tried = offset;
      for (const auto& [ranges, extent] : taken)
        offset = ranges->first_gap(offset + extent->offset, extent->bytes) - extent->offset;
      if (offset == tried) return offset;
    }
  }

 private:
  std::vector<size_t> nodes_above(size_t step) const {
    std::vector<size_t> nodes;
    for (size_t node = steps_ + step; node > 0; node /= 2) nodes.push_back(node);
    return nodes;
  }

  std::vector<size_t> nodes_covering(const Extent& extent) const {
    std::vector<size_t> nodes;
    for (size_t low = steps_ + extent.first, high = steps_ + extent.last + 1; low < high; low /= 2, high /= 2) {
      if (low % 2 == 1) nodes.push_back(low++);
      if (high % 2 == 1) nodes.push_back(--high);
    }
    return nodes;
  }

  size_t steps_;
  std::vector<ByteRanges> live_;
  std::vector<ByteRanges> starting_;
};

MemoryPlan plan_of(const Liveness& liveness, const std::vector<size_t>& block_offsets) {
  MemoryPlan plan{.live_bytes = liveness.live_bytes};
  for (const auto& [block, extent] : liveness.buffers) plan.offsets.push_back(block_offsets[block] + extent.offset);
  for (size_t i = 0; i < block_offsets.size(); ++i)
    plan.bytes = std::max(plan.bytes, block_offsets[i] + liveness.blocks[i].bytes());
  return plan;
}

// Offsets that a block may not have, relative to that of another: those between `from` and `to`, both excluded.
struct Clash {
  size_t other = 0;
  int64_t from = 0;
  int64_t to = 0;
};

// By block. Empty if so many are live at once that the lists would grow quadratically.
std::vector<std::vector<Clash>> clashes_of(const std::vector<Block>& blocks) {
  constexpr size_t max_clashes_per_extent = 256;
  std::vector<std::pair<Extent, size_t>> extents, live;
  for (size_t i = 0; i < blocks.size(); ++i)
    for (const Extent& extent : blocks[i].extents) extents.emplace_back(extent, i);
  std::ranges::stable_sort(extents, {}, [](const auto& each) { return each.first.first; });

  std::vector<std::vector<Clash>> clashes(blocks.size());
  size_t count = 0;
  for (const auto& [extent, block] : extents) {
    std::erase_if(live, [now = extent.first](const auto& each) { return each.first.last < now; });
    if ((count += live.size()) > max_clashes_per_extent * extents.size()) return {};
    for (const auto& [met, other] : live) {
      if (other == block) continue;
      const auto from = static_cast<int64_t>(met.offset - extent.offset - extent.bytes);
      const auto to = static_cast<int64_t>(met.offset + met.bytes - extent.offset);
      clashes[block].push_back({other, from, to});
      clashes[other].push_back({block, -to, -from});
    }
    live.emplace_back(extent, block);
  }
  for (std::vector<Clash>& all : clashes) {
    std::ranges::sort(all, {}, [](const Clash& clash) { return std::pair(clash.other, clash.from); });
    std::vector<Clash> merged;
    for (const Clash& clash : all)
      if (!merged.empty() && merged.back().other == clash.other && clash.from < merged.back().to)
        merged.back().to = std::max(merged.back().to, clash.to);
      else
        merged.push_back(clash);
    all = std::move(merged);
  }
  return clashes;
}

double first_priority(const Block& block, bool weighs_life) {
  double area = 0;
  for (const Extent& extent : block.extents)
    area += static_cast<double>(extent.bytes) * static_cast<double>(weighs_life ? extent.last - extent.first + 1 : 1);
  return std::sqrt(area * static_cast<double>(block.bytes()));
}

// Each block, from the highest priority, goes to its lowest free offset.
std::vector<size_t> first_fit(const std::vector<std::vector<Clash>>& clashes, const std::vector<double>& priorities) {
  constexpr size_t unplaced = SIZE_MAX;
  std::vector<size_t> order(clashes.size()), offsets(clashes.size(), unplaced);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return priorities[i]; });
  std::vector<std::pair<int64_t, int64_t>> barred;
  for (const size_t block : order) {
    barred.clear();
    for (const auto& [other, from, to] : clashes[block])
      if (const auto at = static_cast<int64_t>(offsets[other]); offsets[other] != unplaced)
        barred.emplace_back(at + from, at + to);
    std::ranges::sort(barred);
    int64_t offset = 0;
    for (const auto& [from, to] : barred)
      if (from < offset) offset = std::max(offset, to);
    offsets[block] = offset;
  }
  return offsets;
}

}  // namespace

MemoryPlan place_greedily(const Liveness& liveness) {
  const std::vector<Block>& blocks = liveness.blocks;
  std::vector<size_t> order(blocks.size()), offsets(blocks.size());
  std::iota(order.rbegin(), order.rend(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t i) { return std::pair(blocks[i].fixed_offset.has_value(), blocks[i].bytes()); });
  Occupancy occupancy(liveness.live_bytes.size());
  for (const size_t i : order) {
    if (blocks[i].bytes() == 0) continue;
    const std::optional<size_t> fixed = blocks[i].fixed_offset;
    offsets[i] = fixed ? *fixed : occupancy.lowest_free_offset(blocks[i]);
    occupancy.add(blocks[i], offsets[i]);
  }
  return plan_of(liveness, offsets);
}

// Squeaky-wheel search: a block that ends near the top is placed earlier in the next round.
MemoryPlan place_tightly(const Liveness& liveness) {
  constexpr int starts = 8, rounds = 50;
  const std::vector<Block>& blocks = liveness.blocks;
  const size_t goal = liveness.peak_bytes();
  MemoryPlan best = place_greedily(liveness);
  if (best.bytes <= goal) return best;
  const std::vector<std::vector<Clash>> clashes = clashes_of(blocks);
  std::minstd_rand random;  // NOLINT(cert-msc32-c, cert-msc51-cpp): the same model must give the same file
  std::vector<double> priorities(blocks.size());
  for (int round = 0; round < starts * rounds && best.bytes > goal && !clashes.empty(); ++round) {
    allow_interrupt();
    if (round % rounds == 0)
      for (size_t i = 0; i < blocks.size(); ++i) priorities[i] = first_priority(blocks[i], round / rounds % 2 == 1);
    const std::vector<size_t> offsets = first_fit(clashes, priorities);
    size_t top = 0;
    for (size_t i = 0; i < blocks.size(); ++i) {
      const size_t end = offsets[i] + blocks[i].bytes();
      top = std::max(top, end);
      if (end > best.bytes - (best.bytes - goal) / 8)
        priorities[i] *= 1 + static_cast<double>(random()) / std::minstd_rand::modulus;
    }
    if (top < best.bytes) best = plan_of(liveness, offsets);
  }
  return best;
}

}  // namespace opfit::memory
