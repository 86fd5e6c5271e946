// TILE, BROADCAST_TO and FILL.
#include <algorithm>

#include "runtime/interpreter.hpp"
#include "transforms/builders/floats.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {

// TILE(x, [3])  ->  CONCATENATION(x, x, x) for each axis
DEFINE_PATTERN(tile_as_concatenation, "Replaces TILE or BROADCAST_TO with CONCATENATION",
               .ops = {Op::TILE, Op::BROADCAST_TO}) {
  if (!are_parameters_constant(node)) return decline("the sizes are not constant");
  require_fixed_layout(node, node.input());
  const Shape& shape = node.output()->shape();
  Tensor* x = b.reshape(node.input(), node.input()->shape().widened(shape.rank()));
  for (int axis = shape.rank() - 1; axis >= 0; --axis) x = tiled(b, x, axis, shape[axis] / x->shape()[axis]);
  return b.replace(stored_as(b, x, node.output()));
}

DEFINE_PATTERN(broadcast_as_tile, "Replaces BROADCAST_TO with TILE", .ops = {Op::BROADCAST_TO}) {
  require_static_operands(node);
  return b.replace(stored_as(b, tiled_to(b, node.input(), node.output()->shape()), node.output()));
}

DEFINE_PATTERN(expand_constant,
               "Stores the result of a FILL, TILE or BROADCAST_TO of constants, even if the file grows",
               .ops = {Op::FILL, Op::TILE, Op::BROADCAST_TO}) {
  const Tensor* y = node.output();
  if (!has_known_shape(*y) || !std::ranges::all_of(node.inputs(), &Tensor::is_plain_constant)) return no_match();
  if (y->shape().elements() > largest_new_constant) return decline("it has ", y->shape().elements(), " elements");
  return b.replace(b.constant(runtime::evaluate(node).at(0)));
}

}  // namespace opfit::transforms
