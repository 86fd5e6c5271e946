#pragma once

#include "kernels/convolution/window.hpp"
#include "kernels/cpu/thread_pool.hpp"
#include "kernels/pooling/vector_kernels.hpp"

namespace opfit::kernels {

enum class Pooling : uint8_t {
  max,      // Starts from the lowest finite value, so NaN is ignored.
  average,  // Padding is not counted. Integer averages round halves away from zero.
  l2,       // The root of the average square, for float32.
};

// The window is not dilated, and overlaps the input at every position.
struct PoolingSpec {
  Pooling kind = Pooling::max;
  Element element = Element::float32;
  Window window;
  size_t channels = 1;
  Clamp clamp{};
};

// The results, float ones too, are the same with any vector kernels or none. Allocates nothing.
void pool_windows(const PoolingSpec& spec, const PoolingKernels* vector, const void* input, void* output,
                  ThreadPool& pool);

}  // namespace opfit::kernels
