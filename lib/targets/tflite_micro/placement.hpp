#pragma once

#include <vector>

#include "targets/tflite_micro/liveness.hpp"

namespace opfit::targets::micro {

struct BufferLayout {
  std::vector<size_t> offsets;  // one for each buffer
  size_t bytes = 0;
};

// As TFLite Micro's greedy planner does: buffers with an offline offset go there, and then the others, from the
// largest, each to the lowest offset that is free for its whole life. Of equal ones, the later goes first.
BufferLayout place_greedily(const std::vector<ArenaBuffer>& buffers);

}  // namespace opfit::targets::micro
