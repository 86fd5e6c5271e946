#pragma once

#include <span>

#include "kernels/convolution/panel_product.hpp"
#include "kernels/elementwise/vector_kernels.hpp"

namespace opfit::kernels {

// Combines each row of scores with a row of another operand, such as a mask or a scale.
struct ScoreAdjustment {
  BinaryFunction function;
  std::vector<size_t> row_starts;  // In the other operand, for each query of each head.
  size_t step;                     // Along a row: 1, or 0 if it is broadcast.
};

// Where each head's matrix lies. Its rows, or with outputs first its columns, are contiguous and `pitch` apart.
struct Matrices {
  std::vector<size_t> starts;
  size_t pitch = 0;
  WeightOrder order = WeightOrder::outputs_last;
};

// No size is 0.
struct AttentionSpec {
  size_t heads;
  size_t queries;
  size_t keys;
  size_t depth;
  size_t value_depth;
  Matrices query_layout;  // Has outputs last.
  Matrices key_layout;    // With outputs first, a key is contiguous.
  Matrices value_layout;  // With outputs last, a value is.
  std::vector<ScoreAdjustment> adjustments;
  float beta;  // Positive and finite.
};

// softmax(queries x keys) x values in float32, a strip of queries at a time, so that the scores never leave the cache.
class Attention {
 public:
  struct Operands {
    const float* queries;
    const float* keys;
    const float* values;
    std::span<const float* const> adjustments;
    float* output;
  };

  Attention(AttentionSpec spec, const ConvolutionKernels& matrix, const ElementwiseKernels& elementwise);

  size_t scratch_bytes() const;
  void run(const Operands& operands, ThreadPool& pool) const;

 private:
  void adjust(const ScoreAdjustment& adjustment, const float* other, size_t first, size_t rows, float* scores) const;
  void run_strip(const Operands& operands, size_t first, size_t rows, const float* keys, const float* values,
                 float* scores) const;

  AttentionSpec spec_;
  const ElementwiseKernels& elementwise_;
  size_t lanes_;
  size_t score_pitch_;
  bool packs_;  // The few queries of one token read the keys and values where they lie.
  PanelProduct by_keys_;
  PanelProduct by_values_;
};

}  // namespace opfit::kernels
