#include "transforms/builders/unit_axes.hpp"

#include "ops/operators.hpp"

namespace opfit::transforms {
namespace {

Shape without_ones(Shape shape) {
  std::erase(static_cast<std::vector<Dim>&>(shape), 1);
  return shape;
}

}  // namespace

bool changes_only_unit_axes(const Node& node) {
  return ops::is_view(node) && ops::has_constant_parameters(node) && has_known_rank(*node.input()) &&
         has_known_rank(*node.output()) &&
         without_ones(open_shape(node.input())) == without_ones(open_shape(node.output()));
}

Tensor* with_unit_axes(Builder& b, Tensor* x, const Shape& shape) {
  const Shape own = open_shape(x);
  if (is_deducible(shape) || own == shape) return b.reshape(x, shape);
  Integers removed, added;
  for (int from = 0, to = 0; from < own.rank() || to < shape.rank();) {
    const bool has_one = from < own.rank() && own[from] == 1, wants_one = to < shape.rank() && shape[to] == 1;
    if (has_one && !wants_one) removed.push_back(from);
    if (wants_one && !has_one) added.push_back(to);
    from += has_one || !wants_one ? 1 : 0;
    to += wants_one || !has_one ? 1 : 0;
  }
  if (!removed.empty()) x = b.make(Op::SQUEEZE, {x}, {{opt::squeeze_dims, removed}});
  for (const int64_t axis : added) x = b.make(Op::EXPAND_DIMS, {x, b.int32(axis)});
  return x;
}

}  // namespace opfit::transforms
