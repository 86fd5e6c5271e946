// ARG_MAX and ARG_MIN, for backends that lack them.
#include "transforms/builders/floats.hpp"
#include "transforms/builders/indices.hpp"
#include "transforms/builders/maxima.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

constexpr Dim max_quantized_cells = 128;

// Pooling and broadcasting are vectorised along the last axis, so they are slow if it is short.
Tensor* as_long_rows(Builder& b, Tensor* x, int axis) {
  constexpr Dim short_row = 16;
  const Shape shape = x->shape().around(axis).with_inserted(2, 1);
  if (shape[0] == 1 || shape[3] >= short_row) return b.reshape(x, shape);
  Tensor* turned = b.transpose(b.reshape(x, {shape[0], shape[1], shape[3]}), {1, 0, 2});
  return b.reshape(turned, {1, shape[1], 1, shape[0] * shape[3]});
}

Tensor* first_maxima_of_floats(Builder& b, Tensor* rows) {
  const Dim length = rows->shape()[1];
  std::vector<float> table;
  for (Dim i = 0; i < length; ++i) table.push_back(static_cast<float>(-i) * score_step(b));
  Tensor* penalty = penalty_by_floor(b, rows, tile_maxima(b, rows, length, 1));
  Tensor* scores = b.add(penalty, b.floats(std::move(table), {1, length, 1, 1}));
  return indices_from_scores(b, tile_maxima(b, scores, length, 1));
}

// Keeps the scores in 8 bits. Their zero point is the type's maximum, and their scale is 1/128 of the input's.
Tensor* first_maxima_of_quantized(Builder& b, Tensor* rows) {
  const Dim length = rows->shape()[1];
  const int top = rows->dtype() == DType::INT8 ? INT8_MAX : UINT8_MAX;
  const float step = rows->quant().scale() / max_quantized_cells;
  const Result scored{rows->dtype(), Quantization::per_tensor(step, top)};
  std::vector<uint8_t> scores;
  for (Dim i = 0; i < length; ++i) scores.push_back(static_cast<uint8_t>(top - i));
  Array table = Array::of(Shape{1, length, 1, 1}, std::move(scores));
  table.type = {rows->dtype(), table.type.shape, scored.quant};

  Tensor* penalty = b.make(Op::SUB, {rows, tile_maxima(b, rows, length, 1)}, {}, scored);
  Tensor* best = tile_maxima(b, b.add(penalty, b.constant(table)), length, 1);
  return b.make(Op::ROUND, {b.mul(as_float(b, best), b.scalar(-1 / step))});
}

}  // namespace

// ARG_MAX(x)  ->  MAX_POOL_2D, SUB, FLOOR    0 at the maxima, -1 or less elsewhere
//                 ADD, MAX_POOL_2D           the score of the first
//                 MUL, RESHAPE, CAST         its index
DEFINE_PATTERN(arg_max_by_pooling,
               "Replaces ARG_MAX or ARG_MIN with two MAX_POOL_2Ds, arithmetic and a final CAST; if subnormals are "
               "flushed, floats less than 2^-126 apart count as a tie",
               .exactness = Exactness::finite_inputs, .effects = {.needs_float = true},
               .ops = {Op::ARG_MAX, Op::ARG_MIN}) {
  require_comparable(node.input());
  Tensor* rows = as_long_rows(b, node.input(), constant_axis(node));
  const Dim length = rows->shape()[1];
  if (length > max_scored_cells(b))
    return decline("the axis has ", length, " elements, too many for exact ", b.float_format().dtype, " indices");
  if (node.op == Op::ARG_MIN) rows = b.make(Op::NEG, {as_float(b, rows)});
  const bool stays_quantized =
      rows->type.is_quantized() && length <= max_quantized_cells && !b.float_format().is_narrow();
  Tensor* indices = stays_quantized ? first_maxima_of_quantized(b, rows) : first_maxima_of_floats(b, rows);
  // Few backends can reshape to a scalar, so that RESHAPE runs on the CPU along with the CAST.
  const Shape& shape = node.output()->shape();
  return b.replace(
      b.reshape(b.cast(b.reshape(indices, shape.empty() ? Shape{1} : shape), node.output()->dtype()), shape));
}

}  // namespace opfit::transforms
