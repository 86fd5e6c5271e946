#pragma once

#include "import/math.hpp"

namespace opfit::importer {

// Scalars. Without `score` every box is a candidate.
struct SuppressionLimits {
  Value count;
  Value overlap;
  Value score;
};

// The builtin takes a box again and again unless it suppresses itself, which one without area does not, nor any at a
// threshold of 1. Those can suppress no other either, so each is replaced by one that lies apart from all the rest.
Value self_suppressing(const Value& boxes, const Value& overlap);

// The builtin also suppresses at an overlap that equals its threshold, so it gets the next larger float.
Value builtin_threshold(const Value& overlap);

// The boxes that one class of one image keeps, best first, and then some -1s.
Value surviving_boxes(const Value& boxes, Value scores, const SuppressionLimits& limits);

}  // namespace opfit::importer
