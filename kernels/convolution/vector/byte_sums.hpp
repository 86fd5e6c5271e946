// A strip's 32-bit sums, between multiplying and scaling.
#pragma once

#include "kernels/convolution/vector/byte_output.hpp"
#include "kernels/convolution/vector/tiles.hpp"

namespace opfit::kernels::OPFIT_ISA {

// Sums pass through memory, which leaves all registers to the multiplication and needs only one copy of the scaling.
struct ByteSums {
  I32 values[longest_strip * widest_tile];  // [pixel][panel]
  int32_t excess[longest_strip];            // What the weights' zero point adds to each pixel's sums.

  // `values` must be the sums of the zero point's panel.
  void keep_as_excess(size_t pixels) {
    for (size_t row = 0; row < pixels; ++row) excess[row] = values[row][0];
  }

  template <size_t Panels>
  [[gnu::noinline]] void write(const Strip& strip, size_t channel) {
    constexpr size_t group = ByteOutput<Panels>::pixels;
    const size_t pixels = strip.pixels, *offsets = strip.output_offsets;
    if (sizeof(ByteDot::Weight) == 1 && strip.job.zero_point_panel)
      for (size_t i = 0; i < pixels * Panels; ++i) values[i] -= excess[i / Panels];
    for (size_t i = pixels * Panels; i < quad; ++i) values[i] = values[i - Panels];
    const ByteOutput<Panels> output(strip.job, channel);
    const size_t last = max(pixels, group) - group;
    for (size_t next = 0; next < last + group; next += group) {
      const size_t row = min(next, last);
      const I32* const sums = values + row * Panels;
      output.write({sums[0], sums[1], sums[2], sums[3]}, offsets + row);
    }
  }
};

}  // namespace opfit::kernels::OPFIT_ISA
