#pragma once

#include <cstddef>

namespace opfit::kernels {

// Loops of an instruction set's multiply-adds that touch no memory. Each returns how many products it added.
struct PeakLoops {
  size_t (*floats)();
  size_t (*bytes)();
};

}  // namespace opfit::kernels
