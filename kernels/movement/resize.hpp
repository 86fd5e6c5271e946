#pragma once

#include <vector>

#include "kernels/cpu/thread_pool.hpp"
#include "kernels/movement/vector_kernels.hpp"

namespace opfit::kernels {

enum class Interpolation : uint8_t { nearest, bilinear };

// Images are laid out as [batch][y][x][channel]. All sizes are from 1 to INT32_MAX.
struct ResizeSpec {
  struct Axis {
    int64_t input;
    int64_t output;
  };

  Interpolation interpolation;
  Element element;
  size_t batch;
  Axis y;
  Axis x;
  size_t channels;
  bool align_corners = false;
  bool half_pixel_centers = false;
};

// As in TFLite, uint8 is interpolated in floats, and int8 and int16 with fractions of ten bits.
class Resize {
 public:
  // Reserves scratch memory in the pool that it will run on.
  Resize(const ResizeSpec& spec, const MovementKernels* vector, ThreadPool& pool);

  // Allocates nothing.
  void run(const void* input, void* output, ThreadPool& pool) const;

 private:
  void resize_row(const ResizeJob& job) const;

  ResizeSpec spec_;
  const MovementKernels* vector_ = nullptr;
  std::vector<ResizeSource> rows_;
  std::vector<ResizeSource> columns_;
};

}  // namespace opfit::kernels
