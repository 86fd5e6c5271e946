// Lowers operators that read or write at computed indices to plain GATHER and comparisons.
#include "ops/nn/unpooling.hpp"
#include "transforms/builders/floats.hpp"
#include "transforms/builders/quantized.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/builders/windows.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

// Flattens [count, axes] indices into the leading axes of `shape` to one index each.
Tensor* merged_indices(Builder& b, Tensor* indices, const Shape& shape) {
  const int axes = static_cast<int>(indices->shape().back());
  const Dim count = indices->shape().elements() / axes;
  require(shape.elements(0, axes) <= INT32_MAX, "the shape ", shape, " has too many positions for int32");
  indices = b.cast(indices, DType::INT32);
  if (axes == 1) return b.reshape(indices, {count});
  const Shape steps = Shape(shape.begin(), shape.begin() + axes).strides();
  return b.make(Op::SUM, {b.mul(b.reshape(indices, {count, axes}), b.int32s(steps)), b.int32s({1})});
}

Tensor* gathered_rows(Builder& b, const Node& node, Tensor* rows, Tensor* indices) {
  return b.reshape(b.make(Op::GATHER, {rows, indices}, {}, Result::like(node.output())), node.output()->shape());
}

// 0, 1, 2, ... along one axis.
Tensor* counting(Builder& b, const Shape& shape) {
  return index_table(b, shape, shape.elements(), 1, [](Dim i, Dim) { return i; });
}

}  // namespace

// GATHER(x, int16 indices)  ->  GATHER(x, CAST(indices))
DEFINE_PATTERN(widen_indices, "Casts the int16 indices of GATHER or GATHER_ND to int32",
               .ops = {Op::GATHER, Op::GATHER_ND}) {
  if (node.input(1)->dtype() != DType::INT16) return no_match();
  return b.replace(b.remake(node, {node.input(), b.cast(node.input(1), DType::INT32)}));
}

// GATHER_ND(x, indices)  ->  GATHER(x as rows, SUM(indices * strides))
DEFINE_PATTERN(gather_nd_as_gather, "Replaces GATHER_ND with a GATHER of rows, using flattened indices",
               .ops = {Op::GATHER_ND}) {
  Tensor* x = node.input();
  require_fixed_layout(node, x);
  require_static_operands(node);
  const Shape& shape = x->shape();
  const int axes = static_cast<int>(node.input(1)->shape().back());
  Tensor* rows = b.reshape(x, {shape.elements(0, axes), shape.elements(axes, shape.rank())});
  return b.replace(gathered_rows(b, node, rows, merged_indices(b, node.input(1), shape)));
}

// GATHER(x, indices) with batch_dims  ->  GATHER(x as rows, indices + where each batch's rows start)
DEFINE_PATTERN(gather_without_batches, "Replaces a GATHER that has batch_dims with a GATHER of rows",
               .ops = {Op::GATHER}) {
  Dim batch_axes = node.options[opt::batch_dims];
  if (batch_axes == 0) return no_match();
  Tensor* x = node.input();
  require_fixed_layout(node, x);
  if (batch_axes < 0) batch_axes += node.input(1)->rank();
  const Dim batches = x->shape().elements(0, static_cast<int>(batch_axes));
  const Shape view = x->shape().around(x->shape().axis(node.options[opt::axis]));
  const Dim slices = view[0] / batches;
  Tensor* starts = index_table(b, {batches, slices, 1}, view[0], 1, [&](Dim slice, Dim) { return slice * view[1]; });
  Tensor* indices = b.cast(node.input(1), DType::INT32);
  indices = b.add(b.reshape(indices, {batches, 1, indices->shape().elements() / batches}), starts);
  return b.replace(gathered_rows(b, node, b.reshape(x, {view[0] * view[1], view[2]}), indices));
}

// EMBEDDING_LOOKUP(rows, table)  ->  GATHER(table, rows); an int8 table stays int8, and the result is scaled
DEFINE_PATTERN(embedding_as_gather, "Replaces EMBEDDING_LOOKUP with GATHER; an int8 table stays int8",
               .ops = {Op::EMBEDDING_LOOKUP}) {
  Tensor* rows = node.input(0);
  Tensor* table = node.input(1);
  if (table->dtype() == node.output()->dtype())
    return b.replace(b.make(Op::GATHER, {table, rows}, {}, Result::like(node.output())));
  const Quantization& quant = table->quant();
  if (table->dtype() != DType::INT8 || !table->is_plain_constant() || quant.empty() || quant.zero_point() != 0 ||
      (quant.is_per_channel() && quant.axis != 0))
    return decline("the table is not a symmetric int8 constant with one scale, or one for each row");
  Tensor* unscaled = b.constant({{DType::INT8, table->shape(), Quantization::per_tensor(1, 0)}, table->data});
  Tensor* scales = b.floats(quant.scales, Shape(table->rank(), 1).with(0, std::ssize(quant.scales)));
  return b.replace(
      b.mul(as_float(b, b.gather(unscaled, rows, 0)), quant.is_per_channel() ? b.gather(scales, rows, 0) : scales));
}

// ONE_HOT(indices, on, off)  ->  SELECT_V2(EQUAL(indices, [0, 1, ...]), on, off)
DEFINE_PATTERN(one_hot_by_comparison, "Replaces ONE_HOT with EQUAL and SELECT_V2", .ops = {Op::ONE_HOT}) {
  if (!node.input(1)->is_plain_constant()) return decline("the depth is computed");
  require_static_operands(node);
  const Shape& shape = node.output()->shape();
  const Shape view = shape.around(shape.axis(node.options[opt::axis]));
  Tensor* numbers = b.cast(counting(b, {1, view[1], 1}), node.input()->dtype());
  Tensor* is_hot = b.make(Op::EQUAL, {b.reshape(node.input(), view.with(1, 1)), numbers}, {}, DType::BOOL);
  Tensor* y = b.make(Op::SELECT_V2, {is_hot, node.input(2), node.input(3)}, {}, Result::like(node.output()));
  return b.replace(b.reshape(y, shape));
}

// SCATTER_ND(indices, updates)  ->  SUM(SELECT_V2(EQUAL(indices, every position), updates, 0))
DEFINE_PATTERN(scatter_by_comparison,
               "Replaces a small SCATTER_ND with a comparison of every index with every position, and a SUM",
               .ops = {Op::SCATTER_ND}) {
  constexpr Dim max_pairs = Dim{1} << 22;
  Tensor* updates = node.input(1);
  if (updates->dtype() != DType::FLOAT32 && updates->dtype() != DType::INT32) return no_match();
  if (!node.input(2)->is_plain_constant()) return decline("the shape is computed");
  require_static_operands(node);
  const Shape& shape = node.output()->shape();
  Tensor* targets = merged_indices(b, node.input(0), shape);
  const Dim count = targets->shape()[0];
  if (checked_mul(count, shape.elements()) > max_pairs)
    return decline("it would compare ", count, " indices with each of ", shape.elements(), " positions");
  const Dim width = updates->shape().elements() / count;
  Tensor* hits = b.make(Op::EQUAL, {b.reshape(targets, {count, 1, 1}), counting(b, {1, shape.elements() / width, 1})},
                        {}, DType::BOOL);
  Tensor* zero = b.constant(Array::of_reals({updates->dtype()}, {0}));
  Tensor* placed = b.make(Op::SELECT_V2, {hits, b.reshape(updates, {count, 1, width}), zero}, {}, updates->dtype());
  return b.replace(b.reshape(b.make(Op::SUM, {placed, b.int32s({0})}), shape));
}

// MaxUnpooling2D(v, cell numbers)  ->  SELECT_V2(EQUAL(cell numbers, each cell's own), v, 0)
DEFINE_PATTERN(unpooling_by_comparison,
               "Replaces MediaPipe's MaxUnpooling2D with EQUAL and SELECT_V2 if its windows tile the image",
               .custom_kind = "MaxUnpooling2D") {
  Tensor* values = node.input();
  if (node.input(1)->dtype() != DType::FLOAT32) return no_match();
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
  Tensor* is_chosen = b.make(Op::EQUAL, {spread(b.cast(node.input(1), DType::INT32)), own}, {}, DType::BOOL);
  Tensor* y = b.make(Op::SELECT_V2, {is_chosen, spread(values), b.scalar(0)}, {}, DType::FLOAT32);
  return b.replace(b.reshape(y, node.output()->shape()));
}

}  // namespace opfit::transforms
