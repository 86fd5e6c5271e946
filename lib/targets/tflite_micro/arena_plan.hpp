#pragma once

#include "targets/tflite_micro/placement.hpp"

namespace opfit::targets::micro {

// How TFLite Micro fills its arena on a 64-bit host. Buffers grow from the start, and what it keeps from the end.
struct ArenaPlan {
  std::vector<ArenaBuffer> buffers;
  BufferLayout layout;
  size_t persistent_bytes = 0;  // the interpreter's and the kernels' records, and the variables
  size_t loading_bytes = 0;     // the most that is in use while kernels are prepared and buffers planned

  // The smallest arena, aligned to 16 bytes, that the model loads and runs in.
  size_t bytes() const;
};

// For a model that fits the target.
ArenaPlan plan_arena(const Model& model);

}  // namespace opfit::targets::micro
