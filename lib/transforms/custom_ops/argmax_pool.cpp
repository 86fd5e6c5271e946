// MaxPoolWithArgmax(x)  ->  GATHER, GATHER, RESHAPE     each window's cells side by side
//                           ARG_MAX, RESHAPE            which cell wins
//                           GATHER, ADD, ADD, CAST      that cell's offset + its window's row + its column and channel
//                           RESHAPE, GATHER             the values at those indices
//
// All index arithmetic is int32, and the constants grow with the image's sides, not with its area.
#include <limits>

#include "transforms/builders/indices.hpp"
#include "transforms/builders/pooling_indices.hpp"
#include "transforms/builders/windows.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

// Picks each window's maximum by zeroing its other cells and summing. Unlike a GATHER by index, this needs no RANGE
// over a dynamic batch, which onert cannot run. The batch keeps its own axis: Samsung's compiler infers 1 for a dynamic
// size after EQUAL, and would reject the last RESHAPE if that axis also counted rows.
Tensor* winning_values(Builder& b, Tensor* cells, Tensor* winner) {
  const Dim count = cells->shape()[1];
  const Shape rows{dynamic_dim, winner->shape()[1], count, cells->shape().elements(2, 4)};
  Tensor* numbers = counting(b, {1, 1, count, 1});
  Tensor* wins = b.make(Op::EQUAL, {b.reshape(winner, rows.with(2, 1)), numbers}, {}, DType::BOOL);
  Tensor* alone = b.make(Op::SELECT_V2, {wins, b.reshape(cells, rows), b.scalar(0)}, {}, DType::FLOAT32);
  return b.reshape(b.make(Op::SUM, {alone, b.int32s({2})}, {{opt::keep_dims, true}}), open_shape(winner));
}

// Where each image starts in the flattened input, as [batch, 1, 1, 1].
Tensor* image_starts(Builder& b, Tensor* x, Tensor* flat) {
  const Dim batch = x->shape()[0];
  const Dim image_size = x->shape().elements(1, 4);
  if (x->is_static()) return index_table(b, {batch, 1, 1, 1}, batch, 1, [&](Dim n, Dim) { return n * image_size; });
  Tensor* total = b.reshape(b.make(Op::SHAPE, {flat}, {{opt::out_type, DType::INT32}}, DType::INT32), {});
  Tensor* starts = b.make(Op::RANGE, {b.int32(0), total, b.int32(image_size)}, {}, Result().shaped({dynamic_dim}));
  return b.reshape(starts, {dynamic_dim, 1, 1, 1});
}

Tensor* pooled_maxima(Builder& b, const Node& node) {
  Settings settings = pool_settings(node.options);
  settings.emplace_back(opt::fused_activation_function, node.options.activation());
  return b.make(Op::MAX_POOL_2D, {node.input()}, settings, Result::like(node.output(0)));
}

Outcome replace_by_values_only(const Node& node, Builder& b) {
  if (node.input()->rank() != 4) return decline("the input's shape is not known");
  return b.replace({pooled_maxima(b, node), nullptr});
}

}  // namespace

DEFINE_PATTERN(argmax_pool_values_only, "Replaces MaxPoolWithArgmax with MAX_POOL_2D if its indices are unused",
               .exactness = Exactness::finite_inputs, .custom_kind = "MaxPoolWithArgmax") {
  return node.output(1)->is_used() ? no_match() : replace_by_values_only(node, b);
}

DEFINE_PATTERN(argmax_pool_by_gather,
               "Replaces MaxPoolWithArgmax with ARG_MAX over gathered windows, and int32 arithmetic",
               .custom_kind = "MaxPoolWithArgmax") {
  Tensor* x = node.input();
  require_sized_image(x);
  const ops::Window window = ops::Window::of_pool(x->shape(), node.options);
  if (window.output_shape(x->shape()[0], x->shape()[3]).elements() == 0) return decline("its outputs are empty");

  const bool counts_in_table = x->is_static() && (counts_batch(node) || x->shape()[0] == 1);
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
  else if (is_float && !x->is_static() && !counts_batch(node))
    values = winning_values(b, cells, winner);
  else
    values = b.make(Op::GATHER, {flat, in_batch}, {}, Result::like(node.output(0)));
  return b.replace({values, b.cast(counts_batch(node) ? in_batch : positions, node.output(1)->dtype())});
}

// MaxPoolingWithArgmax2D(x)  ->  MAX_POOL_2D                  the values
//                                GREATER, SELECT_V2, PADV2    the lowest float in cells that must not win
//                                GATHER, GATHER, ARG_MAX      which cell wins
//                                CAST, ADD                    its number + 0.1
DEFINE_PATTERN(
    window_argmax_pool,
    "Replaces MaxPoolingWithArgmax2D with MAX_POOL_2D, plus ARG_MAX over gathered windows if its indices are used",
    .custom_kind = "MaxPoolingWithArgmax2D") {
  if (!node.output(1)->is_used()) return replace_by_values_only(node, b);
  Tensor* x = node.input();
  require_sized_image(x);
  const ops::Window window = ops::Window::of_pool(x->shape(), node.options);
  const auto& [rows, columns] = window;
  if (rows.output == 0 || columns.output == 0) return decline("its outputs are empty");

  Tensor* lowest = b.scalar(b.float_format().lowest());
  Tensor* image =
      b.make(Op::SELECT_V2, {b.make(Op::GREATER, {x, lowest}, {}, DType::BOOL), x, lowest}, {}, DType::FLOAT32);
  if (window.is_padded()) {
    image = b.make(Op::PADV2, {image, b.int32s(paddings_of(window), {4, 2}), lowest});
    require_sized_image(image);
  }
  Tensor* cells = window_cells(b, image, {with_padding_as_input(rows), with_padding_as_input(columns)});
  Tensor* winner = b.reshape(b.arg_max(cells, 1), window.output_shape(open_shape(x)[0], x->shape()[3]));
  return b.replace({pooled_maxima(b, node), b.add(b.cast(winner, DType::FLOAT32), b.scalar(0.1F))});
}

}  // namespace opfit::transforms
