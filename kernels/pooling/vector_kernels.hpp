// The jobs and entry points of the vector pooling kernels. Plain data only; see cpu/dispatch.hpp.
#pragma once

#include <cstddef>

#include "kernels/convolution/window.hpp"
#include "kernels/cpu/isa.hpp"
#include "kernels/quantization/element.hpp"

namespace opfit::kernels {

// One row of output.
struct PoolingJob {
  Element element;
  const void* input;  // The first of the `rows` input rows under the window.
  size_t rows;
  WindowAxis x;
  size_t channels;
  void* output;
  size_t columns;
  Clamp clamp;
};

struct PoolingKernels {
  void (*max_pool)(const PoolingJob&);
  void (*average_pool)(const PoolingJob&);
};

// Null for `scalar`. The CPU must be able to run `isa`.
const PoolingKernels* pooling_kernels(Isa isa);

}  // namespace opfit::kernels
