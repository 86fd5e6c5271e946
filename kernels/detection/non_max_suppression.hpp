#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/detection/box.hpp"

namespace opfit::kernels {

struct Detection {
  float score;
  uint32_t label;
  uint32_t box;
};

// Of two equal scores, the lower label wins, and then the lower box.
struct Suppression {
  std::span<const Box> boxes;
  const float* scores = nullptr;  // a row for each box, starting at the first real class
  size_t row_stride = 0;
  size_t classes = 1;
  float min_score = 0;
  float max_overlap = 1;  // as intersection over union

  // Both return the front of `space`, best first.

  // Each box competes once, with its best score and label 0. `space` holds a detection for each box.
  std::span<Detection> across_classes(size_t limit, Detection* space) const;
  // A box suppresses only those of the same class. `space` needs room for `limit` more detections than above.
  std::span<Detection> within_classes(size_t limit, size_t limit_per_class, Detection* space) const;

  // Puts a box's `count` best labels at the front of `labels`, which holds one for each class.
  void rank_labels(size_t box, size_t count, uint32_t* labels) const;
};

// NON_MAX_SUPPRESSION_V4. Boxes are any two opposite corners. A box needs a score above `score_threshold`, and an
// overlap below `overlap_threshold` with each better one. Returns how many it chose. `space` holds a detection for each
// box.
size_t choose_boxes(std::span<const Box> boxes, const float* scores, float overlap_threshold, float score_threshold,
                    std::span<int32_t> chosen, Detection* space);

}  // namespace opfit::kernels
