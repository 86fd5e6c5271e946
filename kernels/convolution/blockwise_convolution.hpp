// A matrix product of float rows, each quantised over its own range, with int4 weights that have a scale for each block
// of inputs.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "kernels/convolution/vector_kernels.hpp"
#include "kernels/cpu/aligned_buffer.hpp"
#include "kernels/cpu/thread_pool.hpp"
#include "kernels/quantization/dynamic_quantization.hpp"

namespace opfit::kernels {

// The weights as the kernel reads them, still at four bits each. They suit any number of rows.
struct BlockwiseWeights {
  // `values` are [channel][input], two in a byte and the first in its low half. `scales` are [channel][block], and are
  // finite values of float16. `block_size` is a multiple of `block_unit`.
  BlockwiseWeights(const ConvolutionKernels& kernels, size_t outputs, size_t block_size, const std::byte* values,
                   std::span<const float> scales);

  const ConvolutionKernels& vector;
  size_t channels;
  size_t block;
  size_t blocks;
  size_t width;  // The channels in a group, which one job computes.
  size_t group_bytes;
  AlignedBuffer packed;
};

class BlockwiseLayer {
 public:
  // `bias` may be null.
  BlockwiseLayer(std::shared_ptr<const BlockwiseWeights> weights, size_t rows, const float* bias, Clamp clamp);

  void run(const float* input, float* output, ThreadPool& pool);

 private:
  void describe_row(size_t row);

  std::shared_ptr<const BlockwiseWeights> weights_;
  size_t rows_;
  size_t depth_;
  Clamp clamp_;
  AlignedVector<float> bias_;
  AlignedVector<int8_t> bytes_;
  std::vector<int32_t> starts_;
  std::vector<DynamicQuantization> quantizations_;
  std::vector<float> zero_points_;
  std::vector<float> scales_;
};

}  // namespace opfit::kernels
