#pragma once

#include <algorithm>

#include "ir/options.hpp"
#include "ir/shape.hpp"

namespace opfit::ops {

// How a pooling or convolution window slides along one axis.
struct WindowAxis {
  Dim input = 0;
  Dim size = 1;
  Dim stride = 1;
  Dim dilation = 1;
  Dim output = 0;
  Dim pad_before = 0;  // negative if it crops
  Dim pad_after = 0;

  // Applies TFLite's padding rule, which puts the extra cell of an odd total at the end. Sizes that make no sense are
  // an Error.
  static WindowAxis of(Dim input, Dim size, Dim stride, Dim dilation, Padding padding);

  Dim extent() const { return (size - 1) * dilation + 1; }
  bool is_padded() const { return pad_before > 0 || pad_after > 0; }
  bool tiles_input() const { return stride == size && input == checked_mul(output, size); }
  // The cells after the last window, padding included: ONNX's output_padding for a transposed convolution.
  Dim uncovered() const { return pad_before + input + pad_after - (output - 1) * stride - extent(); }
  // Where window `index` starts in the input; negative inside the padding.
  Dim start(Dim index) const { return index * stride - pad_before; }
};

struct Window {
  WindowAxis rows;
  WindowAxis columns;

  // For an NHWC input, from options that have `padding`, `stride_h` and `stride_w`, and perhaps dilation factors.
  static Window of(const Shape& input, const Options& options, Dim height, Dim width);
  // The same, with the size from `filter_height` and `filter_width`.
  static Window of_pool(const Shape& input, const Options& options);

  Dim cells() const { return rows.size * columns.size; }
  // The most cells of the input that a pooling reads for one result.
  double covered_cells() const {
    return static_cast<double>(std::min(rows.size, rows.input) * std::min(columns.size, columns.input));
  }
  bool is_padded() const { return rows.is_padded() || columns.is_padded(); }
  // Whether no cell lies in two windows, and whether each lies in exactly one.
  bool is_disjoint() const { return rows.stride >= rows.size && columns.stride >= columns.size; }
  bool tiles_image() const { return rows.tiles_input() && columns.tiles_input(); }
  Shape output_shape(Dim batch, Dim channels) const { return {batch, rows.output, columns.output, channels}; }
};

}  // namespace opfit::ops
