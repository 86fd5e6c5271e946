// Max pooling with indices, for backends that cannot run its usual replacement in custom_ops/.
#include "transforms/builders/maxima.hpp"
#include "transforms/builders/pooling_indices.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/builders/windows.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

// MaxPoolWithArgmax(x)  ->  SLICE, CONCATENATION    the windows side by side, unless they tile the image
//                           MAX_POOL_2D             the values
//                           ..., ADD, ADD           each cell's score, from tables for its row and its column
//                           MAX_POOL_2D, MUL, CAST  the winner's position
Outcome lower_pool_positions(const Node& node, Builder& b, MaxPenalty penalty) {
  if (!node.output(1)->is_used()) return no_match();
  const ops::Window window = comparable_windows(node);
  const Shape& shape = node.input()->shape();
  if (const Dim count = shape.elements(counts_batch(node) ? 0 : 1, 4); count > max_scored_cells(b))
    return decline("the input has ", count, " positions, too many for exact ", b.float_format().dtype, " indices");

  const TiledWindows tiles(b, node.input(), window);
  Tensor* values = tiles.maxima(tiles.cells());
  const Shape steps = shape.strides();
  Tensor* scores = tiles.scores(values, penalty, {counts_batch(node) ? steps[0] : 0, steps[1], steps[2], 1});
  return b.replace({values, b.cast(indices_from_scores(b, tiles.maxima(scores)), node.output(1)->dtype())});
}

// The same for MediaPipe's pooling, whose indices count within each window and have 0.1 added.
Outcome lower_pool_cells(const Node& node, Builder& b, MaxPenalty penalty) {
  if (!node.output(1)->is_used()) return no_match();
  const ops::Window window = comparable_windows(node);
  if (window.rows.pad_before > 0 || window.columns.pad_before > 0)
    return decline("its indices can point into the padding before the image");

  const TiledWindows tiles(b, node.input(), window);
  Tensor* scores = tiles.scores(tiles.maxima(tiles.cells()), penalty, CellNumbering::of_window(window));
  Settings settings = pool_settings(node.options);
  settings.emplace_back(opt::fused_activation_function, node.options[opt::fused_activation_function]);
  return b.replace({b.make(Op::MAX_POOL_2D, {node.input()}, settings),
                    b.add(indices_from_scores(b, tiles.maxima(scores)), b.scalar(0.1F))});
}

}  // namespace

// MaxPoolWithArgmax(x)  ->  MAX_POOL_2D                 the values
//                           GATHER, GATHER, ARG_MAX     which cell of each window wins
//                           FLOOR_DIV, MUL, ADD         that cell's position
DEFINE_PATTERN(large_argmax_pool,
               "Replaces MaxPoolWithArgmax of more than 65,535 values with MAX_POOL_2D, ARG_MAX and int32 arithmetic",
               .exactness = Exactness::finite_inputs, .custom_kind = "MaxPoolWithArgmax") {
  Tensor* x = node.input();
  if (!node.output(1)->is_used() || !x->is_static() || x->quant() != node.output()->quant()) return no_match();
  require_sized_image(x);
  const ops::Window window = ops::Window::of_pool(x->shape(), node.options);
  const Shape pooled = window.output_shape(x->shape()[0], x->shape()[3]);
  if (x->shape().elements() <= max_npu_axis && pooled.elements() <= max_npu_axis) return no_match();

  Tensor* winner = b.reshape(b.arg_max(window_cells(b, x, window), 1), pooled);
  Tensor* positions = winner_positions(b, winner, window, counts_batch(node) ? x->shape().elements(1, 4) : 0, true);
  return b.replace(
      {b.make(Op::MAX_POOL_2D, {x}, pool_settings(node.options)), b.cast(positions, node.output(1)->dtype())});
}

// One pattern for each way of telling the maxima from the other cells.
#define DEFINE_VARIANT(id, penalty)                                                                           \
  DEFINE_PATTERN(id,                                                                                          \
                 "Replaces MaxPoolWithArgmax with two MAX_POOL_2Ds, float32 arithmetic and a final CAST; if " \
                 "subnormals are flushed, floats less than 2^-126 apart count as a tie",                      \
                 .exactness = Exactness::finite_inputs, .effects = {.needs_float = true},                     \
                 .custom_kind = "MaxPoolWithArgmax") {                                                        \
    return lower_pool_positions(node, b, penalty);                                                            \
  }
DEFINE_VARIANT(pool_positions_by_floor, penalty_by_floor)
DEFINE_VARIANT(pool_positions_by_scaling, penalty_by_scaling)
#undef DEFINE_VARIANT

#define DEFINE_VARIANT(id, penalty)                                                                            \
  DEFINE_PATTERN(id,                                                                                           \
                 "Replaces MaxPoolingWithArgmax2D with MAX_POOL_2D and float32 arithmetic; if subnormals are " \
                 "flushed, floats less than 2^-126 apart count as a tie",                                      \
                 .exactness = Exactness::finite_inputs, .effects = {.needs_float = true},                      \
                 .custom_kind = "MaxPoolingWithArgmax2D") {                                                    \
    return lower_pool_cells(node, b, penalty);                                                                 \
  }
DEFINE_VARIANT(pool_cells_by_floor, penalty_by_floor)
DEFINE_VARIANT(pool_cells_by_scaling, penalty_by_scaling)
#undef DEFINE_VARIANT

}  // namespace opfit::transforms
