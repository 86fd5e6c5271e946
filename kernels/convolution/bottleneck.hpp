// Expand, depthwise and project, a few rows at a time, so that the wide tensors between them never leave the cache.
#pragma once

#include "kernels/convolution/row_convolution.hpp"

namespace opfit::kernels {

// The results are those of the three layers in turn, bit for bit.
class Bottleneck {
 public:
  // A 1 x 1 convolution of one row.
  struct Pointwise {
    std::unique_ptr<Convolution> kernel;
    size_t outer_channels = 0;  // On its side away from the depthwise layer.
  };

  // All have their weights, and one element type. `expand` may have no kernel.
  Bottleneck(Pointwise expand, std::unique_ptr<RowConvolution> depthwise, Pointwise project, ThreadPool& pool);

  // The pool must be the constructor's.
  void run(const void* input, void* output, ThreadPool& pool, const Epilogue& epilogue);

  size_t scratch_bytes() const { return ring_bytes() + walk_ * narrow_pitch_ + depthwise_->scratch_bytes(); }

 private:
  struct Worker {
    ThreadPool alone{1};
    std::vector<int64_t> held;  // For each place in the ring: the row, counted through all images.
  };

  size_t ring_bytes() const { return round_up(ring_rows_ * wide_bytes_, cache_line); }
  const std::byte* expanded_row(const std::byte* input, size_t image, int64_t y, Worker& worker, std::byte* ring) const;

  Pointwise expand_;
  std::unique_ptr<RowConvolution> depthwise_;
  Pointwise project_;
  size_t wide_bytes_;    // A row of the depthwise layer's input...
  size_t narrow_pitch_;  // ...and of its output, in whole cache lines.
  size_t walk_;
  size_t ring_rows_;
  std::vector<Worker> workers_;
};

}  // namespace opfit::kernels
