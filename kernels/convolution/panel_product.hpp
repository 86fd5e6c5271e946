#pragma once

#include "kernels/convolution/interface.hpp"

namespace opfit::kernels {

// A float matrix product on one thread, in memory that the caller provides. It is a step of larger kernels.
class PanelProduct {
 public:
  // The left matrix has at most `max_rows`. Its rows are `left_pitch` apart, and the result's `result_pitch`.
  PanelProduct(const ConvolutionKernels& vector, size_t depth, size_t max_rows, size_t left_pitch, size_t result_pitch);

  // A panel is one vector of the right matrix's columns, as [depth][lane].
  size_t panel_pitch() const { return (depth_ + 1) * vector_.lanes; }
  size_t packed_size(size_t columns) const { return divide_up(columns, vector_.lanes) * panel_pitch(); }

  void pack(const float* right, size_t columns, WeightOrder order, size_t pitch, float* panels) const;
  void run(const float* left, size_t rows, const float* panels, size_t columns, float* result) const;

 private:
  const ConvolutionKernels& vector_;
  size_t depth_;
  std::vector<size_t> left_offsets_;
  std::vector<size_t> result_offsets_;
};

// Makes a panel of `count` columns. `first` is the top of the first of them. The rows are `pitch` apart, or with
// outputs first, the columns.
void pack_float_panel(const ConvolutionKernels& vector, const float* first, size_t count, size_t depth, size_t pitch,
                      WeightOrder order, float* panel);

}  // namespace opfit::kernels
