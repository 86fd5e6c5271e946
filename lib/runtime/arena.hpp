#pragma once

#include <cstddef>
#include <vector>

namespace opfit::runtime {

inline constexpr size_t alignment = 64;

// A buffer that is live from step `first` to step `last`, both included.
struct Lifetime {
  size_t bytes = 0;
  size_t first = 0;
  size_t last = 0;
};

struct ArenaPlan {
  std::vector<size_t> offsets;  // one for each lifetime, aligned
  size_t bytes = 0;
};

// Places the buffers so that none overlap in both time and space. Takes O(n log n).
ArenaPlan plan_arena(const std::vector<Lifetime>& lifetimes);

}  // namespace opfit::runtime
