#include "transforms/builders/windows.hpp"

#include <algorithm>

#include "ops/operators.hpp"
#include "rewrite/builder.hpp"
#include "transforms/builders/matrices.hpp"

namespace opfit::transforms {
namespace {

// The windows along one axis, clipped to the image. A window that reaches into the padding repeats its last real cell
// instead. A repeat comes after its original, so it never wins a tie.
struct ClippedWindows {
  ops::WindowAxis axis;

  Dim count() const { return axis.output; }
  Dim size() const { return std::min(axis.size, axis.input); }
  Dim first(Dim window) const { return std::max<Dim>(axis.start(window), 0); }
  Dim cell(Dim window, Dim k) const {
    return std::min(first(window) + k, std::min(axis.start(window) + axis.size, axis.input) - 1);
  }
};

Tensor* pick_along(Builder& b, Tensor* x, int axis, Dim outer, Dim inner, const TableEntry& entry) {
  Tensor* table = index_table(b, {outer * inner}, outer, inner, entry);
  const Integers picks = table->value().integers();
  Dim next = 0;
  const bool keeps_order = std::ranges::all_of(picks, [&](Dim pick) { return pick == next++; });
  return keeps_order && next == x->shape()[axis] ? x : b.gather(x, table, axis);
}

}  // namespace

void require_sized_image(const Tensor* x) {
  require(x->rank() == 4, "the input's shape is not known");
  if (x->is_dynamic(1) || x->is_dynamic(2) || x->is_dynamic(3))
    throw DynamicShapeError(cat("only the batch may be dynamic, but the input is ", open_shape(x)));
}

Tensor* index_table(Builder& b, const Shape& shape, Dim outer, Dim inner, const TableEntry& entry) {
  require(checked_mul(outer, inner) <= largest_new_constant, "a table of ", outer * inner, " indices is too large");
  Integers entries;
  for (Dim i = 0; i < outer; ++i)
    for (Dim j = 0; j < inner; ++j) entries.push_back(entry(i, j));
  return b.int32s(entries, shape);
}

Settings pool_settings(const Options& options) {
  return options.settings(opt::padding, opt::stride_w, opt::stride_h, opt::filter_width, opt::filter_height);
}

ops::WindowAxis with_padding_as_input(ops::WindowAxis axis) {
  axis.input = checked_add(axis.input, axis.pad_before + axis.pad_after);
  axis.pad_before = axis.pad_after = 0;
  return axis;
}

Tensor* window_cells(Builder& b, Tensor* x, const ops::Window& window) {
  const ClippedWindows rows{window.rows};
  const ClippedWindows columns{window.columns};
  const Shape shape{x->shape()[0] * rows.count(), rows.size() * columns.size(), columns.count(), x->shape()[3]};
  require(shape.elements() <= INT32_MAX, "its windows hold ", shape.elements(), " cells, more than one tensor can");
  Tensor* cells =
      pick_along(b, x, 2, columns.size(), columns.count(), [&](Dim k, Dim w) { return columns.cell(w, k); });
  cells = pick_along(b, cells, 1, rows.count(), rows.size(), [&](Dim w, Dim k) { return rows.cell(w, k); });
  return b.reshape(cells, x->is_static() ? shape : shape.with(0, dynamic_dim));
}

Tensor* winner_positions(Builder& b, Tensor* winner, const ops::Window& window, Dim image_step, bool avoids_gather) {
  const ClippedWindows rows{window.rows};
  const ClippedWindows columns{window.columns};
  const Dim images = image_step == 0 ? 1 : winner->shape()[0];
  const Dim channels = winner->shape()[3];
  const Dim row_step = window.columns.input * channels;
  Tensor* in_window = nullptr;
  if (avoids_gather) {
    Tensor* row = b.make(Op::FLOOR_DIV, {winner, b.int32(columns.size())});
    Tensor* skipped = b.mul(row, b.int32(row_step - columns.size() * channels));
    in_window = b.add(b.mul(winner, b.int32(channels)), skipped);
  } else {
    Tensor* offsets = index_table(b, {rows.size() * columns.size()}, rows.size(), columns.size(),
                                  [&](Dim y, Dim x) { return y * row_step + x * channels; });
    in_window = b.gather(offsets, winner, 0);
  }
  Tensor* of_row = index_table(b, {images, rows.count(), 1, 1}, images, rows.count(),
                               [&](Dim n, Dim w) { return n * image_step + rows.first(w) * row_step; });
  Tensor* of_column = index_table(b, {1, 1, columns.count(), channels}, columns.count(), channels,
                                  [&](Dim w, Dim c) { return columns.first(w) * channels + c; });
  return b.add(b.add(in_window, of_row), of_column);
}

Tensor* pooled_over(Builder& b, Op pool, Tensor* x, Dim height, Dim width) {
  if (height == 1 && width == 1) return x;
  require(height <= INT32_MAX && width <= INT32_MAX, "the window is too large");
  return b.make(pool, {x},
                {{opt::padding, Padding::VALID},
                 {opt::stride_h, 1},
                 {opt::stride_w, 1},
                 {opt::filter_height, height},
                 {opt::filter_width, width}});
}

}  // namespace opfit::transforms
