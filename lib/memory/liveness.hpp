#pragma once

#include <optional>

#include "memory/schedule.hpp"

namespace opfit::memory {

// Bytes that are live from step `first` to step `last`, both included.
struct Extent {
  size_t offset = 0;  // in its block
  size_t bytes = 0;
  size_t first = 0;
  size_t last = 0;
};

// Buffers that share memory, and so are placed as one. Its parts live and die apart: a tensor that is read by rows
// frees those that are done.
struct Block {
  std::vector<Extent> extents;  // in order of offset, without overlaps
  std::optional<size_t> fixed_offset;

  size_t bytes() const { return extents.empty() ? 0 : extents.back().offset + extents.back().bytes; }
};

struct Liveness {
  struct Buffer {
    size_t block = 0;
    Extent extent;
  };

  std::vector<Buffer> buffers;
  std::vector<Block> blocks;       // in the order of the buffers, one for each if nothing is shared
  std::vector<size_t> live_bytes;  // by step

  // No placement takes less.
  size_t peak_bytes() const;
};

// Finds when each byte is live, sharing memory wherever the steps allow it.
Liveness analyze(const Schedule& schedule);

}  // namespace opfit::memory
