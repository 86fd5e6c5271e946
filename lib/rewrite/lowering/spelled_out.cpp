// Parameters in their plainest form, for backends that read no other.
#include <algorithm>

#include "rewrite/builder.hpp"
#include "rewrite/lowerings.hpp"
#include "rewrite/shapes.hpp"

namespace opfit::rewrite {
namespace {

bool is_int32_vector_of(const Tensor* parameter, const Integers& values) {
  return parameter != nullptr && parameter->is_plain_constant() && parameter->dtype() == DType::INT32 &&
         parameter->rank() == 1 && parameter->value().integers() == values;
}

// RESHAPE(x, [-1]) -> RESHAPE(x, [n])
Outcome spell_out_new_shape(const Node& node, Builder& b) {
  const Tensor* given = node.optional_input(1);
  const Shape& shape = node.output()->shape();
  if (!has_known_input_shapes(node) || (given != nullptr && !given->is_constant())) return no_match();
  // A scalar's shape goes in the options alone, since some backends refuse an empty tensor.
  if (shape.empty())
    return given == nullptr ? no_match() : b.replace(b.remake(node, {node.input()}, {{"new_shape", Integers{}}}));
  if (is_int32_vector_of(given, shape)) return no_match();
  return b.replace(b.remake(node, {node.input(), b.int32s(shape)}, {{"new_shape", Integers(shape)}}));
}

// SUM(x, [[3, 1, -1]]) -> SUM(x, [1, 3])
Outcome spell_out_reduced_axes(const Node& node, Builder& b) {
  if (!has_known_input_shapes(node) || node.input()->rank() == 0 || !node.input(1)->is_plain_constant())
    return no_match();
  Integers axes = node.input(1)->value().integers();
  for (int64_t& axis : axes) axis = node.input()->shape().axis(axis);
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  if (is_int32_vector_of(node.input(1), axes)) return no_match();
  return b.replace(b.remake(node, {node.input(), b.int32s(axes)}));
}

}  // namespace

const Pattern& explicit_new_shape() {
  static const Pattern pattern{.name = "explicit-new-shape",
                               .summary = "A RESHAPE is given every size, in an int32 vector",
                               .ops = {Op::RESHAPE},
                               .apply = spell_out_new_shape};
  return pattern;
}

const Pattern& distinct_reduced_axes() {
  static const Pattern pattern{.name = "distinct-reduced-axes",
                               .summary = "A reduction is given each axis once, in an int32 vector",
                               .ops = {Op::MEAN, Op::SUM, Op::REDUCE_MAX, Op::REDUCE_MIN},
                               .apply = spell_out_reduced_axes};
  return pattern;
}

}  // namespace opfit::rewrite
