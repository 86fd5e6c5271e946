// Pooling with indices, and the unpooling that follows it, for backends without integer arithmetic.
#include "ops/nn/unpooling.hpp"
#include "ops/operators.hpp"
#include "transforms/builders/pooling_indices.hpp"
#include "transforms/lower/argmax/maxima.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

constexpr std::string_view pool_with_positions = "MaxPoolWithArgmax";
constexpr std::string_view pool_with_cells = "MaxPoolingWithArgmax2D";

ops::Window comparable_windows(const Node& pooling) {
  require_sized_image(pooling.input());
  require_comparable(pooling.input());
  return ops::Window::of_pool(pooling.input()->shape(), pooling.options);
}

// MaxPoolWithArgmax(x)  ->  SLICE, CONCATENATION    the windows side by side, unless they tile the image
//                           MAX_POOL_2D             the values
//                           ..., ADD, ADD           each cell's score, from tables for its row and its column
//                           MAX_POOL_2D, MUL, CAST  the winner's position
template <MaxPenalty penalty>
Outcome lower_pool_positions(const Node& node, Builder& b) {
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
template <MaxPenalty penalty>
Outcome lower_pool_cells(const Node& node, Builder& b) {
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

// Whether a MaxUnpooling2D expands the pooled shape back to the pooling's input, one tile for each value.
bool restores_pooled_image(const Node& unpooling, const Node& pooling, const ops::Window& window) {
  const Shape& image = pooling.input()->shape();
  const Shape pooled = window.output_shape(image[0], image[3]);
  if (unpooling.input()->shape() != pooled || ops::infer_shapes(unpooling) != ops::Shapes{image}) return false;
  return !pooling.is_custom(pool_with_cells) || ops::unpooling_window(pooled, unpooling.options).tiles_image();
}

// SCATTER_ND(indices of pooling x, v)  ->  the scores of x's cells, MAX_POOL_2D
// MaxUnpooling2D(v, the same)              ADD, MUL, ADD, RELU    1 where a cell has its window's best score, else 0
//                                          MUL                    v there
template <MaxPenalty penalty>
Outcome lower_unpooling(const Node& node, Builder& b) {
  const bool scatters = node.op == Op::SCATTER_ND;
  Tensor* indices = node.input(scatters ? 0 : 1);
  Tensor* values = node.input(scatters ? 1 : 0);
  const Node* pooling = pooling_undone_by(node);
  if (pooling == nullptr || values->dtype() != DType::FLOAT32 || !values->is_static() || !indices->is_static())
    return no_match();

  const ops::Window window = comparable_windows(*pooling);
  if (!window.tiles_image() || (!scatters && !restores_pooled_image(node, *pooling, window))) return no_match();

  const TiledWindows tiles(b, pooling->input(), window);
  Tensor* scores = tiles.scores(tiles.maxima(tiles.cells()), penalty, CellNumbering::of_window(window));
  Tensor* cutoff = b.add(indices_from_scores(b, tiles.maxima(scores)), b.scalar(1));
  Tensor* mask = b.make(Op::RELU, {b.add(b.mul(scores, b.scalar(1 / score_step(b))), tiles.spread(cutoff))});
  const Shape& image = pooling->input()->shape();
  return b.replace(b.reshape(b.mul(mask, tiles.spread(values)), scatters ? Shape{image.elements()} : image));
}

}  // namespace

// Each comes in a variant for every way of telling a maximum from the other cells.
#define DEFINE_VARIANT(id, lower, summary, ...)                                                           \
  DEFINE_PATTERN(id, summary "; if subnormals are flushed, floats less than 2^-126 apart count as a tie", \
                 .exactness = Exactness::finite_inputs, .effects = {.needs_float = true}, __VA_ARGS__) {  \
    return lower(node, b);                                                                                \
  }
#define DEFINE_POSITIONS(id, penalty)                                                                     \
  DEFINE_VARIANT(id, lower_pool_positions<penalty>,                                                       \
                 "Replaces MaxPoolWithArgmax with two MAX_POOL_2Ds, float32 arithmetic and a final CAST", \
                 .custom_kind = pool_with_positions)
#define DEFINE_CELLS(id, penalty)                                                           \
  DEFINE_VARIANT(id, lower_pool_cells<penalty>,                                             \
                 "Replaces MaxPoolingWithArgmax2D with MAX_POOL_2D and float32 arithmetic", \
                 .custom_kind = pool_with_cells)
#define DEFINE_UNPOOLING(id, penalty)                                                                             \
  DEFINE_VARIANT(id, lower_unpooling<penalty>,                                                                    \
                 "Replaces SCATTER_ND or MaxUnpooling2D with a MUL by a mask of the maxima, if its indices come " \
                 "from a pooling that tiles the image",                                                           \
                 .ops = {Op::SCATTER_ND}, .custom_kind = "MaxUnpooling2D")

DEFINE_POSITIONS(pool_positions_by_floor, penalty_by_floor)
DEFINE_POSITIONS(pool_positions_by_scaling, penalty_by_scaling)
DEFINE_CELLS(pool_cells_by_floor, penalty_by_floor)
DEFINE_CELLS(pool_cells_by_scaling, penalty_by_scaling)
DEFINE_UNPOOLING(unpooling_by_floor, penalty_by_floor)
DEFINE_UNPOOLING(unpooling_by_scaling, penalty_by_scaling)
DEFINE_UNPOOLING(unpooling_by_sign, penalty_by_sign)

}  // namespace opfit::transforms
