#pragma once

#include <functional>

#include "ops/window.hpp"
#include "rewrite/builder.hpp"

// Helpers for patterns that decompose pooling windows. Images are NHWC, and only their batch may be dynamic.
namespace opfit::transforms {

// Throws unless `x` is such an image, and small enough for int32 indices.
void require_sized_image(const Tensor* x);

// An int32 constant of `outer` times `inner` entries.
using TableEntry = std::function<Dim(Dim outer, Dim inner)>;
Tensor* index_table(Builder& b, const Shape& shape, Dim outer, Dim inner, const TableEntry& entry);

// The padding, strides and size from a pooling's options, for a builtin pooling.
Settings pool_settings(const Options& options);

// The `paddings` input of a PAD that adds the window's padding to the image.
inline Integers paddings_of(const ops::Window& window) {
  const auto& [rows, columns] = window;
  return {0, 0, rows.pad_before, rows.pad_after, columns.pad_before, columns.pad_after, 0, 0};
}

// The same windows over an image to which the padding has been added.
ops::WindowAxis with_padding_as_input(ops::WindowAxis axis);

// Each window's cells side by side, as [batch * rows, cells, columns, channels]. Windows are clipped to the image and
// padded with repeats of their last row and column, which never win a tie.
Tensor* window_cells(Builder& b, Tensor* x, const ops::Window& window);

// Converts indices within windows to flat indices within the image, plus `image_step` for each earlier image. `winner`
// has the pooled shape, and numbers cells as window_cells() does.
Tensor* winner_positions(Builder& b, Tensor* winner, const ops::Window& window, Dim image_step,
                         bool avoids_gather = false);

// A VALID pooling with a stride of 1.
Tensor* pooled_over(Builder& b, Op pool, Tensor* x, Dim height, Dim width);

}  // namespace opfit::transforms
