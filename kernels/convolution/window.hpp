// The sliding window of a convolution or a pooling.
#pragma once

#include <cstddef>
#include <cstdint>

namespace opfit::kernels {

// `size`, `stride` and `dilation` are from 1 to INT32_MAX. A convolution takes negative padding as cropping.
struct WindowAxis {
  int64_t input = 1;
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;  // Padding.
  int64_t after = 0;

  int64_t span() const { return (size - 1) * dilation + 1; }
  int64_t output() const {
    const int64_t slack = before + input + after - span();
    return slack < 0 ? 0 : (stride <= 2 ? slack >> (stride - 1) : slack / stride) + 1;  // Kernels ask for each run.
  }

  // The input position under a tap of an output position's window. It may lie in the padding.
  int64_t source(int64_t position, int64_t tap) const { return position * stride + tap * dilation - before; }
  bool is_pointwise() const { return size == 1 && stride == 1 && before == 0 && after == 0; }
  bool holds(int64_t position) const { return position >= 0 && position < input; }
};

// A window over images laid out as [batch][y][x][channel].
struct Window {
  size_t batch = 1;
  WindowAxis y;
  WindowAxis x;

  size_t taps() const { return y.size * x.size; }
  size_t output_pixels() const { return batch * y.output() * x.output(); }
};

}  // namespace opfit::kernels
