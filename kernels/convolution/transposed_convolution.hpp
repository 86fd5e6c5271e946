#pragma once

#include "kernels/convolution/convolution.hpp"

namespace opfit::kernels {

// Tap `t` of input `i` adds to output `i * stride + t - before`, if there is one. Only `before` may be 0.
struct TransposedAxis {
  int64_t input = 1;
  int64_t size = 1;
  int64_t stride = 1;
  int64_t before = 0;
  int64_t output = 1;

  // A phase is a set of outputs a stride apart, which all use the same filter taps.
  int64_t phases() const { return stride < output ? stride : output; }
};

struct TransposedWindow {
  size_t batch = 1;
  TransposedAxis y;
  TransposedAxis x;
};

// `window` replaces `spec.window`. There is one group, and the weights have their outputs first.
std::unique_ptr<Convolution> make_transposed_convolution(const ConvolutionSpec& spec, const TransposedWindow& window,
                                                         const ConvolutionKernels* vector);

}  // namespace opfit::kernels
