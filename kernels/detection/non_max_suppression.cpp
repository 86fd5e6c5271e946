#include "kernels/detection/non_max_suppression.hpp"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace opfit::kernels {
namespace {

float area_of(const Box& box) { return (box.bottom - box.top) * (box.right - box.left); }

float overlap_of(const Box& a, const Box& b) {
  if (area_of(a) <= 0 || area_of(b) <= 0) return 0;
  const float shared = std::max(std::min(a.bottom, b.bottom) - std::max(a.top, b.top), 0.0F) *
                       std::max(std::min(a.right, b.right) - std::max(a.left, b.left), 0.0F);
  return shared / (area_of(a) + area_of(b) - shared);
}

Box upright(const Box& box) {
  return {std::min(box.top, box.bottom), std::min(box.left, box.right), std::max(box.top, box.bottom),
          std::max(box.left, box.right)};
}

// Scores are never NaN here, because NaN fails the score threshold.
bool outranks(const Detection& a, const Detection& b) {
  return std::tie(b.score, a.label, a.box) < std::tie(a.score, b.label, b.box);
}

// Moves the survivors to the front, and counts them.
size_t suppress(const Suppression& rule, std::span<Detection> candidates, size_t limit) {
  std::ranges::sort(candidates, outranks);
  size_t kept = 0;
  for (const Detection candidate : candidates) {
    if (kept == limit) break;
    const auto hides = [&](const Detection& better) {
      return overlap_of(rule.boxes[better.box], rule.boxes[candidate.box]) > rule.max_overlap;
    };
    if (std::ranges::none_of(candidates.first(kept), hides)) candidates[kept++] = candidate;
  }
  return kept;
}

}  // namespace

std::span<Detection> Suppression::across_classes(size_t limit, Detection* space) const {
  size_t candidates = 0;
  for (uint32_t box = 0; box < boxes.size(); ++box) {
    const float best = std::ranges::max(std::span(scores + box * row_stride, classes));
    if (best >= min_score) space[candidates++] = {best, 0, box};
  }
  return {space, suppress(*this, {space, candidates}, limit)};
}

std::span<Detection> Suppression::within_classes(size_t limit, size_t limit_per_class, Detection* space) const {
  size_t kept = 0;
  for (uint32_t label = 0; label < classes && !boxes.empty(); ++label) {
    size_t candidates = 0;
    for (uint32_t box = 0; box < boxes.size(); ++box)
      if (const float score = scores[box * row_stride + label]; score >= min_score)
        space[kept + candidates++] = {score, label, box};
    kept += suppress(*this, {space + kept, candidates}, std::min(limit, limit_per_class));
    std::sort(space, space + kept, outranks);
    kept = std::min(kept, limit);
  }
  return {space, kept};
}

// With several labels, tied scores stay in heap order, to match LiteRT.
void Suppression::rank_labels(size_t box, size_t count, uint32_t* labels) const {
  const float* row = scores + box * row_stride;
  std::iota(labels, labels + classes, 0);
  std::partial_sort(labels, labels + count, labels + classes, [&](uint32_t a, uint32_t b) { return row[a] > row[b]; });
}

// To match LiteRT, tied scores come in heap order, and a chosen box competes again until it is suppressed.
size_t choose_boxes(std::span<const Box> boxes, const float* scores, float overlap_threshold, float score_threshold,
                    std::span<int32_t> chosen, Detection* space) {
  Detection* end = space;
  for (uint32_t box = 0; box < boxes.size(); ++box)
    if (scores[box] > score_threshold) {
      *end++ = {scores[box], 0, box};
      std::ranges::push_heap(space, end, {}, &Detection::score);
    }
  const size_t limit = std::min<size_t>(chosen.size(), end - space);
  size_t kept = 0;
  while (end != space && kept < limit) {
    std::ranges::pop_heap(space, end--, {}, &Detection::score);
    const Box box = upright(boxes[end->box]);
    const auto hides = [&](int32_t better) { return overlap_of(box, upright(boxes[better])) >= overlap_threshold; };
    if (std::ranges::any_of(chosen.first(kept), hides)) continue;
    chosen[kept++] = static_cast<int32_t>(end->box);
    std::ranges::push_heap(space, ++end, {}, &Detection::score);
  }
  return kept;
}

}  // namespace opfit::kernels
