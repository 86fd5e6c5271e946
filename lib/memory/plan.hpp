#pragma once

#include "memory/liveness.hpp"

namespace opfit::memory {

// Where each buffer of a schedule lies in one arena. The runtime binds it, reports plot it, and TFLite Micro reads it
// from the file.
struct MemoryPlan {
  std::vector<size_t> offsets;  // by buffer
  size_t bytes = 0;
  std::vector<size_t> live_bytes;  // by step
};

// Blocks with a fixed offset go there. Then the others, from the largest, each go to the lowest offset that is free for
// their whole life. Of equal ones, the later goes first. This is TFLite Micro's planner, in O(n log n).
MemoryPlan place_greedily(const Liveness& liveness);

// Tries other orders too, to get near the peak of live bytes. No offset may be fixed.
MemoryPlan place_tightly(const Liveness& liveness);

}  // namespace opfit::memory
