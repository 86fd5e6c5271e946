// RESHAPE, SQUEEZE and EXPAND_DIMS.
#include <algorithm>

#include "transforms/builders/floats.hpp"
#include "transforms/builders/indices.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {}  // namespace

// RESHAPE(x, [-1]) -> RESHAPE(x, [n])
DEFINE_PATTERN(explicit_new_shape, "Gives RESHAPE its full output shape as an int32 vector", .ops = {Op::RESHAPE}) {
  const Tensor* given = node.optional_input(In::shape);
  const Shape& shape = node.output()->shape();
  if (!has_known_input_shapes(node) || (given != nullptr && !given->is_constant())) return no_match();
  // A scalar's shape goes in the options alone, since some backends refuse an empty tensor.
  if (shape.empty())
    return given == nullptr ? no_match() : b.replace(b.remake(node, {node.input()}, {{opt::new_shape, Integers{}}}));
  if (is_int32_vector_of(given, shape)) return no_match();
  return b.replace(b.remake(node, {node.input(), b.int32s(shape)}, {{opt::new_shape, Integers(shape)}}));
}

// RESHAPE(x) with its shape in the options  ->  RESHAPE(x, shape)
DEFINE_PATTERN(reshape_with_shape_input, "Adds a shape input to a RESHAPE that has its shape only in its options",
               .ops = {Op::RESHAPE}) {
  const Integers shape = node.options[opt::new_shape];
  if (node.optional_input(In::shape) != nullptr || shape.empty() || node.output()->rank() == 0) return no_match();
  return b.replace(b.remake(node, {node.input(), b.int32s(shape)}));
}

// RESHAPE(x, [])  ->  SQUEEZE(x)
DEFINE_PATTERN(scalar_by_squeeze, "Replaces a RESHAPE to a scalar with SQUEEZE", .ops = {Op::RESHAPE}) {
  if (!has_known_shape(*node.input()) || !has_known_shape(*node.output()) || node.output()->rank() > 0)
    return no_match();
  return b.replace(b.make(Op::SQUEEZE, {node.input()}, {}, Result::like(node.output())));
}

// RESHAPE(scalar)  ->  RESHAPE(EXPAND_DIMS(scalar))
DEFINE_PATTERN(scalar_by_expand_dims, "Replaces a RESHAPE of a scalar with EXPAND_DIMS", .ops = {Op::RESHAPE}) {
  if (node.input()->rank() != 0 || node.input()->is_constant() || node.output()->rank() == 0) return no_match();
  require_static_operands(node);
  Tensor* vector = b.make(Op::EXPAND_DIMS, {node.input(), b.int32(0)}, {}, Result::like(node.output()));
  return b.replace(b.reshape(vector, node.output()->shape()));
}

// RESHAPE(x)  ->  RESHAPE(GATHER(x, [0, 1, ...])), for a backend on which a RESHAPE shares its input's memory
DEFINE_PATTERN(copy_by_gather, "Copies a shared tensor with GATHER before it is reshaped into an output",
               .ops = {Op::RESHAPE}) {
  Tensor* x = node.input();
  if (!node.output()->is_exposed() || x->uses().size() < 2 || x->rank() == 0) return no_match();
  require_fixed_layout(node, x);
  const int axis = static_cast<int>(std::ranges::min_element(x->shape()) - x->shape().begin());
  return b.replace(stored_as(b, b.gather(x, counting(b, {x->shape()[axis]}), axis), node.output()));
}

// SQUEEZE(x) or EXPAND_DIMS(x, axis)  ->  RESHAPE(x)
DEFINE_PATTERN(squeeze_as_reshape, "Replaces SQUEEZE or EXPAND_DIMS with RESHAPE",
               .ops = {Op::SQUEEZE, Op::EXPAND_DIMS}) {
  require_fixed_layout(node, node.input());
  if (node.op == Op::EXPAND_DIMS && !node.input(In::axes)->is_plain_constant())
    return decline("the axis is not constant");
  return b.replace(stored_as(b, node.input(), node.output()));
}

}  // namespace opfit::transforms
