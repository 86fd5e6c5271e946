// GATHER, GATHER_ND and EMBEDDING_LOOKUP.
#include <algorithm>
#include <utility>

#include "transforms/builders/floats.hpp"
#include "transforms/builders/indices.hpp"
#include "transforms/builders/matrices.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/builders/windows.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

Tensor* gathered_rows(Builder& b, const Node& node, Tensor* rows, Tensor* indices) {
  return b.reshape(b.make(Op::GATHER, {rows, indices}, {}, Result::like(node.output())), node.output()->shape());
}

}  // namespace

// GATHER(x, int16 indices)  ->  GATHER(x, CAST(indices))
DEFINE_PATTERN(widen_indices, "Casts the int16 indices of GATHER or GATHER_ND to int32",
               .ops = {Op::GATHER, Op::GATHER_ND}) {
  if (node.input(In::indices)->dtype() != DType::INT16) return no_match();
  return b.replace(b.remake(node, {{In::indices, b.cast(node.input(In::indices), DType::INT32)}}));
}

// GATHER(x, index)  ->  RESHAPE(GATHER(x, [index]))
// Some backends take a scalar index for a vector of one element.
DEFINE_PATTERN(gather_by_vector, "Gives a GATHER with a scalar index a vector of one index, and reshapes the result",
               .ops = {Op::GATHER}) {
  if (node.input(In::indices)->rank() != 0) return no_match();
  Tensor* kept = b.remake(node, {node.input(), b.reshape(node.input(In::indices), {1})}).front();
  return b.replace(b.reshape(kept, open_shape(node.output())));
}

// GATHER(x, [2,3] indices)  ->  RESHAPE(GATHER(x, [6] indices))
DEFINE_PATTERN(flatten_indices, "Reshapes the indices of GATHER to a vector, and its data to rank 4 at most",
               .ops = {Op::GATHER}) {
  Tensor* x = node.input();
  if (node.options[opt::batch_dims] != 0 || (node.input(In::indices)->rank() == 1 && x->rank() <= 4)) return no_match();
  require_static_operands(node);
  int axis = x->shape().axis(node.options[opt::axis]);
  if (x->rank() > 4) x = b.reshape(x, x->shape().around(std::exchange(axis, 1)));
  Tensor* indices = b.reshape(node.input(In::indices), {node.input(In::indices)->shape().elements()});
  return b.replace(b.reshape(b.remake(node, {x, indices}, {{opt::axis, axis}}).front(), node.output()->shape()));
}

// GATHER(x, indices) with batch_dims  ->  GATHER(x as rows, indices + where each batch's rows start)
DEFINE_PATTERN(gather_without_batches, "Replaces a GATHER that has batch_dims with a GATHER of rows",
               .ops = {Op::GATHER}) {
  Dim batch_axes = node.options[opt::batch_dims];
  if (batch_axes == 0) return no_match();
  Tensor* x = node.input();
  require_fixed_layout(node, x);
  if (batch_axes < 0) batch_axes += node.input(In::indices)->rank();
  const Dim batches = x->shape().elements(0, static_cast<int>(batch_axes));
  const Shape view = x->shape().around(x->shape().axis(node.options[opt::axis]));
  const Dim slices = view[0] / batches;
  Tensor* starts = index_table(b, {batches, slices, 1}, view[0], 1, [&](Dim slice, Dim) { return slice * view[1]; });
  Tensor* indices = b.cast(node.input(In::indices), DType::INT32);
  indices = b.add(b.reshape(indices, {batches, 1, indices->shape().elements() / batches}), starts);
  return b.replace(gathered_rows(b, node, b.reshape(x, {view[0] * view[1], view[2]}), indices));
}

// GATHER(x, indices)  ->  CONCATENATION(GATHER(x, a part of the indices), ...)
DEFINE_PATTERN(gather_in_parts, "Splits a GATHER of more than 65,535 indices into several", .ops = {Op::GATHER}) {
  const Dim count = node.input(In::indices)->shape().elements();
  if (count <= max_npu_axis || node.options[opt::batch_dims] != 0) return no_match();
  require_static_operands(node);
  // A backend with this limit cannot slice a long vector either, so the indices become rows first.
  const Dim width = largest_divisor(count, max_npu_axis);
  const Dim rows = count / width;
  const Dim rows_in_part = max_npu_axis / width;
  if (rows > max_npu_axis || ceil_div(rows, rows_in_part) > max_parts)
    return decline("its ", count, " indices cannot be cut into ", max_parts, " parts of whole rows");

  Tensor* indices = b.reshape(node.input(In::indices), {rows, width});
  Tensors parts;
  for (Dim first = 0; first < rows; first += rows_in_part) {
    Tensor* part = b.slice(indices, 0, first, std::min(rows_in_part, rows - first));
    parts.push_back(b.remake(node, {node.input(), b.reshape(part, {part->shape().elements()})}).front());
  }
  return b.replace(
      b.reshape(b.concatenate(parts, node.input()->shape().axis(node.options[opt::axis])), node.output()->shape()));
}

// GATHER(x, [4, 5, 0])  ->  CONCATENATION(x[4:6], x[0:1])
DEFINE_PATTERN(gather_as_slices,
               "Replaces GATHER with concatenated slices if its indices are constant, and regular or in few runs",
               .ops = {Op::GATHER}) {
  Tensor* x = node.input();
  if (!node.input(In::indices)->is_plain_constant() || node.options[opt::batch_dims] != 0) return no_match();
  require_fixed_layout(node, x);
  const int axis = x->shape().axis(node.options[opt::axis]);
  const Integers places = node.input(In::indices)->value().integers();
  const auto [low, high] = std::ranges::minmax(places);
  if (low < 0 || high >= x->shape()[axis]) return decline("an index is outside axis ", axis, " of ", x->shape());
  return b.replace(stored_as(b, take_indices(b, x, axis, places), node.output()));
}

// GATHER(table, ids)  ->  RESHAPE(EMBEDDING_LOOKUP(ids, table as rows)), with a TRANSPOSE unless the axis is the first
DEFINE_PATTERN(gather_as_embedding, "Replaces a GATHER from a constant float table with EMBEDDING_LOOKUP",
               .ops = {Op::GATHER}) {
  Tensor *table = node.input(), *ids = node.input(In::indices);
  if (!table->is_plain_constant() || table->dtype() != DType::FLOAT32 || ids->dtype() != DType::INT32 ||
      node.options[opt::batch_dims] != 0)
    return no_match();
  require_static_operands(node);
  const Shape view = table->shape().around(table->shape().axis(node.options[opt::axis]));
  const Dim count = ids->shape().elements();
  if (view[0] > 1) table = b.transpose(b.reshape(table, view), {1, 0, 2});
  Tensor* rows =
      b.make(Op::EMBEDDING_LOOKUP, {b.reshape(ids, {count}), b.reshape(table, {view[1], view[0] * view[2]})});
  if (view[0] > 1) rows = b.transpose(b.reshape(rows, {count, view[0], view[2]}), {1, 0, 2});
  return b.replace(b.reshape(rows, node.output()->shape()));
}

// GATHER(x, constant)  ->  TRANSPOSE, FULLY_CONNECTED by a matrix of zeros and ones, TRANSPOSE
// For NPUs that have neither GATHER nor floats.
DEFINE_PATTERN(gather_as_product,
               "Replaces an int8 or int16 GATHER that has constant indices with a FULLY_CONNECTED by zeros and ones",
               .ops = {Op::GATHER}) {
  constexpr Dim max_weights = Dim{1} << 20;
  Tensor* x = node.input();
  const bool is_signed = x->dtype() == DType::INT8 || (x->dtype() == DType::INT16 && x->quant().zero_point() == 0);
  if (!is_signed || !node.input(In::indices)->is_plain_constant() || node.options[opt::batch_dims] != 0 ||
      !has_moderate_scale(x))
    return no_match();
  require_static_operands(node);
  const Shape view = x->shape().around(x->shape().axis(node.options[opt::axis]));
  const Integers places = node.input(In::indices)->value().integers();
  const Dim count = std::ssize(places);
  if (checked_mul(count, view[1]) > max_weights) return decline("it would need ", count * view[1], " weights");
  std::vector<int8_t> ones(count * view[1]);
  for (Dim i = 0; i < count; ++i) {
    require(places[i] >= 0 && places[i] < view[1], "the index ", places[i], " is out of range");
    ones[i * view[1] + places[i]] = 1;
  }
  Tensor* matrix =
      b.constant({{DType::INT8, {count, view[1]}, Quantization::per_tensor(1, 0)}, Bytes::of(std::move(ones))});
  const auto turned = [&](Tensor* y) { return view[2] == 1 ? y : b.transpose(y, {0, 2, 1}); };
  Tensor* rows = b.reshape(turned(b.reshape(x, view)), {view[0] * view[2], view[1]});
  Tensor* picked = b.make(Op::FULLY_CONNECTED, {rows, matrix, nullptr});
  return b.replace(stored_as(b, turned(b.reshape(picked, {view[0], view[2], count})), node.output()));
}

// GATHER_ND(x, indices)  ->  GATHER(x as rows, SUM(indices * strides))
DEFINE_PATTERN(gather_nd_as_gather, "Replaces GATHER_ND with a GATHER of rows, using flattened indices",
               .ops = {Op::GATHER_ND}) {
  Tensor* x = node.input();
  require_fixed_layout(node, x);
  require_static_operands(node);
  const Shape& shape = x->shape();
  const int axes = static_cast<int>(node.input(In::indices)->shape().back());
  Tensor* rows = b.reshape(x, {shape.elements(0, axes), shape.elements(axes, shape.rank())});
  return b.replace(gathered_rows(b, node, rows, merged_indices(b, node.input(In::indices), shape)));
}

// EMBEDDING_LOOKUP(rows, table)  ->  GATHER(table, rows); an int8 table stays int8, and the result is scaled
DEFINE_PATTERN(embedding_as_gather, "Replaces EMBEDDING_LOOKUP with GATHER; an int8 table stays int8",
               .ops = {Op::EMBEDDING_LOOKUP}) {
  Tensor* rows = node.input(In::indices);
  Tensor* table = node.input(In::data);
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

// GATHER(x, i) along an axis  ->  TRANSPOSE(GATHER(TRANSPOSE(x), i)) along the first
DEFINE_PATTERN(gather_on_first_axis, "Moves the axis of a GATHER to the front", .ops = {Op::GATHER}) {
  if (node.options[opt::axis] == 0 || node.options[opt::batch_dims] != 0) return no_match();
  require_static_operands(node);
  const Shape sizes = node.input()->shape().around(node.input()->shape().axis(node.options[opt::axis]));
  const auto swapped = [&](Tensor* x) {
    const Shape& from = x->shape();
    return from[0] == 1 || from[1] == 1 ? b.reshape(x, {from[1], from[0], from[2]}) : b.transpose(x, {1, 0, 2});
  };
  Tensor* indices = b.reshape(node.input(In::indices), {node.input(In::indices)->shape().elements()});
  return b.replace(
      b.reshape(swapped(b.gather(swapped(b.reshape(node.input(), sizes)), indices, 0)), node.output()->shape()));
}

}  // namespace opfit::transforms
