// MaxPoolWithArgmax(x)  ->  GATHER, GATHER, RESHAPE     each window's cells side by side
//                           ARG_MAX, RESHAPE            which cell wins
//                           GATHER, ADD, ADD, CAST      that cell's offset + its window's row + its column and channel
//                           RESHAPE, GATHER             the values at those indices
//
// All index arithmetic is int32, and the constants grow with the image's sides, not with its area.
#include <algorithm>

#include "ops/window.hpp"
#include "rewrite/builder.hpp"

namespace opfit::rewrite {
namespace {

// The windows along one axis, cut to the image. A window that reaches into the padding repeats its last real cell
// instead. A repeat comes after its original and so never wins a tie, whatever the data.
struct ClippedWindows {
  ops::WindowAxis axis;

  Dim count() const { return axis.output; }
  Dim size() const { return std::min(axis.size, axis.input); }
  Dim first(Dim window) const { return std::max<Dim>(axis.start(window), 0); }
  Dim cell(Dim window, Dim k) const {
    return std::min(first(window) + k, std::min(axis.start(window) + axis.size, axis.input) - 1);
  }
};

template <class Entry>
Tensor* index_table(Builder& b, const Shape& shape, Dim outer, Dim inner, const Entry& entry) {
  require(checked_mul(outer, inner) <= largest_new_constant, "a table of ", outer * inner, " indices is too large");
  Integers entries;
  for (Dim i = 0; i < outer; ++i)
    for (Dim j = 0; j < inner; ++j) entries.push_back(entry(i, j));
  return b.int32s(entries, shape);
}

template <class Entry>
Tensor* pick_along(Builder& b, Tensor* x, int axis, Dim outer, Dim inner, const Entry& entry) {
  Tensor* table = index_table(b, {outer * inner}, outer, inner, entry);
  const Integers picks = table->value().integers();
  Dim next = 0;
  const bool keeps_order = std::ranges::all_of(picks, [&](Dim pick) { return pick == next++; });
  return keeps_order && next == x->shape()[axis] ? x : b.gather(x, table, axis);
}

// Each window's cells side by side, as [batch * rows, cells, columns, channels].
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

// The position of each window's winning cell within its image, plus `image_step` for each earlier image.
Tensor* winner_positions(Builder& b, Tensor* winner, const ops::Window& window, Dim image_step) {
  const ClippedWindows rows{window.rows};
  const ClippedWindows columns{window.columns};
  const Dim images = image_step == 0 ? 1 : winner->shape()[0];
  const Dim channels = winner->shape()[3];
  const Dim row_step = window.columns.input * channels;
  Tensor* in_window = index_table(b, {rows.size() * columns.size()}, rows.size(), columns.size(),
                                  [&](Dim y, Dim x) { return y * row_step + x * channels; });
  Tensor* of_row = index_table(b, {images, rows.count(), 1, 1}, images, rows.count(),
                               [&](Dim n, Dim w) { return n * image_step + rows.first(w) * row_step; });
  Tensor* of_column = index_table(b, {1, 1, columns.count(), channels}, columns.count(), channels,
                                  [&](Dim w, Dim c) { return columns.first(w) * channels + c; });
  return b.add(b.add(b.gather(in_window, winner, 0), of_row), of_column);
}

// Sums each window with all but its winner set to zero. Unlike a look-up by position, this needs no RANGE over a
// dynamic batch, which onert cannot run.
Tensor* winning_values(Builder& b, Tensor* cells, Tensor* winner) {
  const Dim count = cells->shape()[1];
  Tensor* numbers = index_table(b, {1, count, 1, 1}, 1, count, [](Dim, Dim k) { return k; });
  Tensor* wins = b.make(Op::EQUAL, {b.reshape(winner, open_shape(cells).with(1, 1)), numbers}, {}, DType::BOOL);
  Tensor* alone = b.make(Op::SELECT_V2, {wins, cells, b.scalar(0)}, {}, DType::FLOAT32);
  return b.reshape(b.make(Op::SUM, {alone, b.int32s({1})}, {{"keep_dims", true}}), open_shape(winner));
}

// Where each image starts in the flattened input, as [batch, 1, 1, 1].
Tensor* image_starts(Builder& b, Tensor* x, Tensor* flat) {
  const Dim batch = x->shape()[0];
  const Dim image_size = x->shape().elements(1, 4);
  if (x->is_static()) return index_table(b, {batch, 1, 1, 1}, batch, 1, [&](Dim n, Dim) { return n * image_size; });
  Tensor* total = b.reshape(b.make(Op::SHAPE, {flat}, {{"out_type", DType::INT32}}, DType::INT32), {});
  Tensor* starts = b.make(Op::RANGE, {b.int32(0), total, b.int32(image_size)}, {}, Result().shaped({dynamic_dim}));
  return b.reshape(starts, {dynamic_dim, 1, 1, 1});
}

Tensor* pooled_maxima(Builder& b, const Node& node) {
  Settings settings;
  for (const char* field : {"padding", "stride_w", "stride_h", "filter_width", "filter_height"})
    settings.emplace_back(field, node.options.integer(field));
  return b.make(Op::MAX_POOL_2D, {node.input()}, settings, Result::like(node.output(0)));
}

Outcome rewrite_values_only(const Node& node, Builder& b) {
  if (node.output(1)->is_used()) return no_match();
  if (node.input()->rank() != 4) return decline("the input's shape is not known");
  return b.replace({pooled_maxima(b, node), nullptr});
}

Outcome rewrite_by_gather(const Node& node, Builder& b) {
  Tensor* x = node.input();
  if (x->rank() != 4) return decline("the input's shape is not known");
  if (x->is_dynamic(1) || x->is_dynamic(2) || x->is_dynamic(3))
    return decline("only the batch may be dynamic, but the input is ", open_shape(x), "; fix it with --input-shape");
  const ops::Window window = ops::Window::of_pool(x->shape(), node.options);
  if (window.output_shape(x->shape()[0], x->shape()[3]).elements() == 0) return decline("its outputs are empty");
  if (x->shape().elements() > INT32_MAX) return decline("the input ", x->shape(), " has more than 2^31 elements");

  const bool counts_batch = node.options.flag("include_batch_in_index");
  const bool counts_in_table = x->is_static() && (counts_batch || x->shape()[0] == 1);
  Tensor* flat = b.reshape(x, {x->is_static() ? x->shape().elements() : dynamic_dim});
  Tensor* cells = window_cells(b, x, window);
  Tensor* winner = b.reshape(b.arg_max(cells, 1), window.output_shape(open_shape(x)[0], x->shape()[3]));
  Tensor* positions = winner_positions(b, winner, window, counts_in_table ? x->shape().elements(1, 4) : 0);
  Tensor* in_batch = counts_in_table ? positions : b.add(positions, image_starts(b, x, flat));

  // On floats, MAX_POOL_2D would turn an infinity into the largest finite value, and skip a NaN.
  const bool is_float = x->dtype() == DType::FLOAT32;
  Tensor* values = nullptr;
  if (!is_float && x->quant() == node.output(0)->quant())
    values = pooled_maxima(b, node);
  else if (is_float && !x->is_static() && !counts_batch)
    values = winning_values(b, cells, winner);
  else
    values = b.make(Op::GATHER, {flat, in_batch}, {}, Result::like(node.output(0)));
  return b.replace({values, b.cast(counts_batch ? in_batch : positions, node.output(1)->dtype())});
}

}  // namespace

const Pattern& argmax_pool_values_only() {
  static const Pattern pattern{.name = "argmax-pool-values-only",
                               .summary = "MaxPoolWithArgmax whose indices nobody reads becomes MAX_POOL_2D",
                               .exactness = Exactness::finite_inputs,
                               .custom_kind = "MaxPoolWithArgmax",
                               .apply = rewrite_values_only};
  return pattern;
}

const Pattern& argmax_pool_by_gather() {
  static const Pattern pattern{
      .name = "argmax-pool-by-gather",
      .summary = "MaxPoolWithArgmax becomes ARG_MAX over gathered windows, and int32 arithmetic",
      .custom_kind = "MaxPoolWithArgmax",
      .apply = rewrite_by_gather};
  return pattern;
}

}  // namespace opfit::rewrite
