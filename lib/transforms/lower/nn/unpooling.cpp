// MaxUnpooling2D, and a SCATTER_ND that undoes a pooling, for backends that cannot scatter.
#include "ops/nn/unpooling.hpp"

#include "transforms/builders/floats.hpp"
#include "transforms/builders/maxima.hpp"
#include "transforms/builders/pooling_indices.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/builders/windows.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

// Whether a MaxUnpooling2D expands the pooled shape back to the pooling's input, one tile for each value.
bool restores_pooled_image(const Node& unpooling, const Node& pooling, const ops::Window& window) {
  const Shape& image = pooling.input()->shape();
  const Shape pooled = window.output_shape(image[0], image[3]);
  if (unpooling.input()->shape() != pooled || ops::infer_shapes(unpooling) != ops::Shapes{image}) return false;
  return !pooling.is_custom("MaxPoolingWithArgmax2D") || ops::unpooling_window(pooled, unpooling.options).tiles_image();
}

// SCATTER_ND(indices of pooling x, v)  ->  the scores of x's cells, MAX_POOL_2D
// MaxUnpooling2D(v, the same)              ADD, MUL, ADD, RELU    1 where a cell has its window's best score, else 0
//                                          MUL                    v there
Outcome lower_unpooling(const Node& node, Builder& b, MaxPenalty penalty) {
  const bool scatters = node.op == Op::SCATTER_ND;
  Tensor* indices = node.input(In::indices);
  Tensor* values = node.input(In::data);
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

// MaxUnpooling2D(v, cell numbers)  ->  SELECT_V2(EQUAL(cell numbers, each cell's own), v, 0)
DEFINE_PATTERN(unpooling_by_comparison,
               "Replaces MediaPipe's MaxUnpooling2D with EQUAL and SELECT_V2 if its windows tile the image",
               .custom_kind = "MaxUnpooling2D") {
  Tensor* values = node.input();
  if (node.input(In::indices)->dtype() != DType::FLOAT32) return no_match();
  require_static_floats(node);
  const Shape& pooled = values->shape();
  const ops::Window window = ops::unpooling_window(pooled, node.options);
  if (!window.tiles_image()) return no_match();
  const Dim width = window.columns.size;
  const auto spread = [&](Tensor* x) {
    return tiled(b, b.reshape(x, {pooled[0] * pooled[1], 1, pooled[2], pooled[3]}), 3, width);
  };
  Tensor* own = index_table(b, {1, window.rows.size, 1, width * pooled[3]}, window.cells(), pooled[3],
                            [](Dim cell, Dim) { return cell; });
  Tensor* is_chosen = b.make(Op::EQUAL, {spread(b.cast(node.input(In::indices), DType::INT32)), own}, {}, DType::BOOL);
  Tensor* y = b.make(Op::SELECT_V2, {is_chosen, spread(values), b.scalar(0)}, {}, DType::FLOAT32);
  return b.replace(b.reshape(y, node.output()->shape()));
}

// One pattern for each way of telling the maxima from the other cells.
#define DEFINE_VARIANT(id, penalty)                                                                                   \
  DEFINE_PATTERN(                                                                                                     \
      id,                                                                                                             \
      "Replaces SCATTER_ND or MaxUnpooling2D with a MUL by a mask of the maxima, if its indices come from a pooling " \
      "that tiles the image; if subnormals are flushed, floats less than 2^-126 apart count as a tie",                \
      .exactness = Exactness::finite_inputs, .effects = {.needs_float = true}, .ops = {Op::SCATTER_ND},               \
      .custom_kind = "MaxUnpooling2D") {                                                                              \
    return lower_unpooling(node, b, penalty);                                                                         \
  }
DEFINE_VARIANT(unpooling_by_floor, penalty_by_floor)
DEFINE_VARIANT(unpooling_by_scaling, penalty_by_scaling)
DEFINE_VARIANT(unpooling_by_sign, penalty_by_sign)
#undef DEFINE_VARIANT

}  // namespace opfit::transforms
