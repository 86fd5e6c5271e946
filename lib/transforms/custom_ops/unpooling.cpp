// Rewrites for MediaPipe's and LiteRT's MaxUnpooling2D, alone or together with the pooling that produces the indices.
#include "ops/nn/unpooling.hpp"

#include <bit>

#include "transforms/builders/indices.hpp"
#include "transforms/builders/matrices.hpp"
#include "transforms/builders/maxima.hpp"
#include "transforms/builders/pooling_indices.hpp"
#include "transforms/builders/windows.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

bool has_cell_indices(const Node& unpooling) { return unpooling.input(In::indices)->dtype() == DType::FLOAT32; }

// A RESHAPE between the two may have changed which index belongs to which value.
bool keeps_index_shape(const Node& unpooling, const Node& pooling) {
  return open_shape(pooling.output(1)) == open_shape(unpooling.input(In::indices));
}

// Inferred, because the stored output shape may be stale.
Shape unpooled_shape(const Node& node) { return ops::infer_shapes(node).value().front(); }

// Scatters `values` into a vector of `size` zeros. SCATTER_ND sums values with the same target, so if targets may
// repeat, the values are sorted by target and all but the last of each are zeroed. TOPK_V2 is a stable sort.
Tensor* place_values(Builder& b, Tensor* values, Tensor* targets, Dim size, bool targets_are_distinct) {
  const Dim count = values->shape().elements();
  values = b.reshape(values, {count});
  if (!targets_are_distinct && count > 1) {
    const Tensors sorted =
        b.make_all(Op::TOPK_V2, {b.reshape(targets, {count}), b.int32(count)}, {}, {DType::INT32, DType::INT32});
    targets = sorted[0];
    Tensor* next = b.concatenate({b.slice(targets, 0, 1, count - 1), b.int32s({-1})}, 0);
    Tensor* is_last = b.make(Op::NOT_EQUAL, {targets, next}, {}, DType::BOOL);
    values = b.make(Op::SELECT_V2, {is_last, b.gather(values, sorted[1], 0), b.scalar(0)}, {}, DType::FLOAT32);
  }
  return b.make(Op::SCATTER_ND, {b.reshape(targets, {count, 1}), values, b.int32s({size})});
}

Tensor* unpool_by_positions(Builder& b, const Node& node) {
  const Shape shape = unpooled_shape(node);
  const Dim image_size = shape.elements(1, 4);
  Tensor* targets = node.input(In::indices);
  if (shape[0] > 1)
    targets =
        b.add(targets, index_table(b, {shape[0], 1, 1, 1}, shape[0], 1, [&](Dim n, Dim) { return n * image_size; }));
  const Node* pooling = pooling_undone_by(node);
  const bool distinct = pooling != nullptr && keeps_index_shape(node, *pooling) &&
                        ops::Window::of_pool(pooling->input()->shape(), pooling->options).is_disjoint();
  return b.reshape(place_values(b, node.input(), targets, shape.elements(), distinct), shape);
}

// Scatters into a padded image that contains every window, then crops the padding.
Tensor* unpool_by_cells(Builder& b, const Node& node) {
  const Shape& pooled = node.input()->shape();
  const ops::Window window = ops::unpooling_window(pooled, node.options);
  const ops::Window whole{with_padding_as_input(window.rows), with_padding_as_input(window.columns)};
  const Shape canvas{pooled[0], whole.rows.input, whole.columns.input, pooled[3]};
  require(canvas.elements() <= INT32_MAX, "its windows span ", canvas, ", more than one tensor can");
  Tensor* targets = winner_positions(b, b.cast(node.input(In::indices), DType::INT32), whole, canvas.elements(1, 4));
  Tensor* drawn = b.reshape(place_values(b, node.input(), targets, canvas.elements(), window.is_disjoint()), canvas);
  drawn = b.slice(drawn, 1, window.rows.pad_before, window.rows.input);
  return b.slice(drawn, 2, window.columns.pad_before, window.columns.input);
}

// For each cell along an axis, the window that holds it, or a neighbouring one if none does.
Tensor* enclosing_windows(Builder& b, const ops::WindowAxis& axis) {
  return index_table(b, {axis.input}, axis.input, 1,
                     [&](Dim cell, Dim) { return std::min((cell + axis.pad_before) / axis.stride, axis.output - 1); });
}

}  // namespace

// SCATTER_ND(indices of a pooling, v)  ->  GATHER, GATHER    each cell gets its window's index, and likewise its v
// MaxUnpooling2D(v, the same)              SUB, EQUAL        whether that index is the cell's own position
//                                          SELECT_V2         v there, else 0
DEFINE_PATTERN(unpooling_by_gather,
               "Replaces SCATTER_ND or MaxUnpooling2D with GATHER, EQUAL and SELECT_V2, if its indices come from a "
               "pooling whose windows do not overlap",
               .ops = {Op::SCATTER_ND}, .custom_kind = "MaxUnpooling2D") {
  const bool scatters = node.op == Op::SCATTER_ND;
  Tensor* indices = node.input(In::indices);
  Tensor* values = node.input(In::data);
  const Node* pooling = pooling_undone_by(node);
  if (pooling == nullptr || !is_integer(indices->dtype()) || values->dtype() != DType::FLOAT32) return no_match();
  if (!values->is_static() || !indices->is_static() || !pooling->input()->is_static()) return no_match();
  require_sized_image(pooling->input());
  const Shape& image = pooling->input()->shape();
  const ops::Window window = ops::Window::of_pool(image, pooling->options);
  const Shape pooled = window.output_shape(image[0], image[3]);
  if (!window.is_disjoint() || pooled.elements() == 0) return no_match();
  if (!scatters && (values->shape() != pooled || unpooled_shape(node) != image)) return no_match();

  Tensor* rows = enclosing_windows(b, window.rows);
  Tensor* columns = enclosing_windows(b, window.columns);
  const auto spread = [&](Tensor* x) { return b.gather(b.gather(b.reshape(x, pooled), columns, 2), rows, 1); };
  const Dim row_size = image.elements(2, 4);
  const Dim image_step = counts_batch(*pooling) ? image.elements(1, 4) : 0;
  Tensor* row_starts = index_table(b, {image[0], image[1], 1, 1}, image[0], image[1],
                                   [&](Dim n, Dim row) { return n * image_step + row * row_size; });
  Tensor* within_row = counting(b, {1, 1, image[2], image[3]});
  Tensor* chosen = b.make(Op::SUB, {spread(b.cast(indices, DType::INT32)), row_starts});
  Tensor* is_chosen = b.make(Op::EQUAL, {chosen, within_row}, {}, DType::BOOL);
  Tensor* y = b.make(Op::SELECT_V2, {is_chosen, spread(values), b.scalar(0)}, {}, DType::FLOAT32);
  return b.replace(b.reshape(y, scatters ? Shape{image.elements()} : image));
}

// The pooling whose float input a MaxUnpooling2D restores, if its windows tile that image and nothing else needs its
// indices. Otherwise null.
const Node* tiling_pooling(const Node& node) {
  const Node* pooling = pooling_undone_by(node);
  if (pooling == nullptr || !keeps_index_shape(node, *pooling) || !feeds_only_unpoolings(pooling->output(1)))
    return nullptr;
  const Tensor* x = pooling->input();
  if (x->dtype() != DType::FLOAT32 || node.input()->dtype() != DType::FLOAT32) return nullptr;
  require_sized_image(x);
  require_sized_image(node.input());
  const bool restores =
      ops::Window::of_pool(x->shape(), pooling->options).tiles_image() && unpooled_shape(node) == x->shape() &&
      (!has_cell_indices(node) || ops::unpooling_window(node.input()->shape(), node.options).tiles_image());
  return restores ? pooling : nullptr;
}

// MaxUnpooling2D(v, indices of pooling x)  ->  for each cell of the window, at the pooled size:
//                                                SLICE, SUB, CEIL   0 where the cell holds the maximum, else 1
//                                                MUL, SUB           what of v passes on to the next cell, and what
//                                                stays
//                                              CONCATENATION
DEFINE_PATTERN(unpooling_by_cells,
               "Replaces MaxUnpooling2D with float arithmetic on each cell of a 2x2 window in turn, which XNNPACK runs "
               "fastest; if subnormals are flushed, floats less than 2^-126 apart count as a tie",
               .exactness = Exactness::finite_inputs, .effects = {.needs_float = true},
               .custom_kind = "MaxUnpooling2D") {
  const Node* pooling = tiling_pooling(node);
  if (pooling == nullptr || !pooling->input()->is_static() || !node.input()->is_static()) return no_match();
  Tensor* x = pooling->input();
  const ops::Window window = ops::Window::of_pool(x->shape(), pooling->options);
  if (window.rows.size != 2 || window.columns.size != 2) return no_match();

  const Dim channels = x->shape()[3];
  const Shape cell{x->shape()[0] * window.rows.output, 1, window.columns.output, channels};
  Tensor* windows = b.reshape(x, {cell[0], 2, cell[2], 2 * channels});
  Tensor* maxima = b.reshape(b.make(Op::MAX_POOL_2D, {x}, pool_settings(pooling->options)), cell);
  Tensor* unplaced = b.reshape(node.input(), cell);
  Tensors placed;
  for (Dim i = 0; i < 3; ++i) {
    Tensor* own = b.make(Op::SLICE, {windows, b.int32s({0, i / 2, 0, i % 2 * channels}), b.int32s(cell)});
    Tensor* gap = b.make(Op::SUB, {maxima, own}, {{opt::fused_activation_function, Activation::RELU_N1_TO_1}});
    Tensor* passed_on = b.mul(b.make(Op::CEIL, {gap}), unplaced);
    placed.push_back(b.make(Op::SUB, {std::exchange(unplaced, passed_on), passed_on}));
  }
  Tensor* top = b.concatenate({placed[0], placed[1]}, 3);
  return b.replace(b.reshape(b.concatenate({top, b.concatenate({placed[2], unplaced}, 3)}, 1), x->shape()));
}

// MaxUnpooling2D(v, indices of pooling x)  ->  MAX_POOL_2D, SUB, FLOOR   0 at a window's maxima, -1 or less elsewhere
//                                              ADD                       a rank in (0, 1] at the maxima, else 0
//                                              MAX_POOL_2D, SUB, CEIL    1 at the first maximum, else 0
//                                              MUL                       v there
DEFINE_PATTERN(
    unpooling_by_mask,
    "Replaces MaxUnpooling2D with a float mask of the maxima, which XNNPACK runs, if the pooling's windows tile "
    "the image; if subnormals are flushed, floats less than 2^-126 apart count as a tie",
    .exactness = Exactness::finite_inputs, .custom_kind = "MaxUnpooling2D") {
  constexpr Dim max_cells = 1024;
  const Node* pooling = tiling_pooling(node);
  if (pooling == nullptr) return no_match();
  Tensor* x = pooling->input();
  const ops::Window window = ops::Window::of_pool(x->shape(), pooling->options);
  const ops::WindowAxis& rows = window.rows;
  const ops::WindowAxis& columns = window.columns;
  if (window.cells() > max_cells) return no_match();

  // A strip is one row of windows. A window's columns share an axis with the channels, since more runtimes support rank
  // 4 than rank 5.
  const Dim channels = x->shape()[3];
  const Dim strips = x->is_static() ? x->shape()[0] * rows.output : dynamic_dim;
  const auto as_strips = [&](Tensor* image) {
    return b.reshape(image, {strips, rows.size, columns.output, columns.size * channels});
  };
  const auto spread = [&](Tensor* pooled) {
    return b.concatenate(Tensors(columns.size, b.reshape(pooled, {strips, 1, columns.output, channels})), 3);
  };
  const auto maxima = [&](Tensor* image) {
    return b.make(Op::MAX_POOL_2D, {b.reshape(image, open_shape(x))}, pool_settings(pooling->options));
  };

  // Multiples of a power of two, so that their differences are exact.
  const float step = 1.0F / static_cast<float>(std::bit_ceil(static_cast<uint32_t>(window.cells())));
  require(window.cells() * channels <= largest_new_constant, "a table of ", channels, " channels is too large");
  std::vector<float> ranks;
  for (Dim k = 0; k < window.cells(); ++k) ranks.insert(ranks.end(), channels, 1 - static_cast<float>(k) * step);

  // Samsung's compiler loses a dynamic size in SUB, but not in ADD.
  const auto minus = [&](Tensor* left, Tensor* right, const Settings& settings = {}) {
    return x->is_static() ? b.make(Op::SUB, {left, right}, settings)
                          : b.make(Op::ADD, {left, b.mul(right, b.scalar(-1))}, settings);
  };
  const Settings relu{{opt::fused_activation_function, Activation::RELU}};
  Tensor* penalty = b.make(Op::FLOOR, {minus(as_strips(x), spread(maxima(x)))});
  Tensor* table = b.floats(std::move(ranks), {1, rows.size, 1, columns.size * channels});
  Tensor* ranked = b.make(Op::ADD, {penalty, table}, relu);
  Tensor* runner_up = minus(maxima(ranked), b.scalar(step));
  Tensor* mask = b.make(Op::CEIL, {minus(ranked, spread(runner_up), relu)});
  return b.replace(b.reshape(b.mul(mask, spread(node.input())), open_shape(x)));
}

DEFINE_PATTERN(unpooling_by_scatter,
               "Replaces MaxUnpooling2D with SCATTER_ND, after sorting with TOPK_V2 if indices may repeat",
               .custom_kind = "MaxUnpooling2D") {
  const Tensor* values = node.input();
  if (values->dtype() != DType::FLOAT32) return decline("the input is ", values->dtype(), ", expected float32");
  require_sized_image(values);
  if (!values->is_static() || !node.input(In::indices)->is_static())
    throw DynamicShapeError(cat("the input ", open_shape(values), " or its indices are dynamic"));
  if (const Shape shape = unpooled_shape(node); shape.elements() > INT32_MAX)
    return decline("the output ", shape, " has more than 2^31 elements");
  return b.replace(has_cell_indices(node) ? unpool_by_cells(b, node) : unpool_by_positions(b, node));
}

}  // namespace opfit::transforms
