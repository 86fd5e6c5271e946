#pragma once

#include <vector>

#include "kernels/thread_pool.hpp"
#include "kernels/window.hpp"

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
  // Where an output row or column lies among those of the input.
  struct Source {
    size_t lower;
    size_t upper;
    float fraction;  // The upper one's share.
  };

  explicit Resize(const ResizeSpec& spec);

  // Allocates nothing.
  void run(const void* input, void* output, ThreadPool& pool) const;

 private:
  template <class T>
  void resize_row(const void* input, void* output, size_t row) const;

  ResizeSpec spec_;
  std::vector<Source> rows_;
  std::vector<Source> columns_;
};

}  // namespace opfit::kernels
