// For backends whose GATHER takes at most 65,535 indices.
#include "transforms/builders/floats.hpp"
#include "transforms/builders/pooling_indices.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/builders/windows.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

constexpr Dim max_gather_indices = 65535;

}  // namespace

// GATHER(x, indices)  ->  CONCATENATION(GATHER(x, a part of the indices), ...)
DEFINE_PATTERN(gather_in_parts, "Splits a GATHER of more than 65,535 indices into several", .ops = {Op::GATHER}) {
  const Dim count = node.input(1)->shape().elements();
  if (count <= max_gather_indices || node.options[opt::batch_dims] != 0) return no_match();
  require_static_operands(node);
  // Such backends cannot slice a long vector either, so the indices become rows first.
  Dim width = max_gather_indices;
  while (count % width != 0) --width;
  const Dim rows = count / width;
  const Dim rows_in_part = max_gather_indices / width;
  if (rows > max_gather_indices || ceil_div(rows, rows_in_part) > max_parts)
    return decline("its ", count, " indices cannot be cut into ", max_parts, " parts of whole rows");

  Tensor* indices = b.reshape(node.input(1), {rows, width});
  Tensors parts;
  for (Dim first = 0; first < rows; first += rows_in_part) {
    Tensor* part = b.slice(indices, 0, first, std::min(rows_in_part, rows - first));
    parts.push_back(b.remake(node, {node.input(), b.reshape(part, {part->shape().elements()})}).front());
  }
  return b.replace(
      b.reshape(b.concatenate(parts, node.input()->shape().axis(node.options[opt::axis])), node.output()->shape()));
}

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
  if (x->shape().elements() <= max_gather_indices && pooled.elements() <= max_gather_indices) return no_match();

  Tensor* winner = b.reshape(b.arg_max(window_cells(b, x, window), 1), pooled);
  Tensor* positions = winner_positions(b, winner, window, counts_batch(node) ? x->shape().elements(1, 4) : 0, true);
  return b.replace(
      {b.make(Op::MAX_POOL_2D, {x}, pool_settings(node.options)), b.cast(positions, node.output(1)->dtype())});
}

}  // namespace opfit::transforms
