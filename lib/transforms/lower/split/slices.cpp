#include <algorithm>

#include "transforms/builders/slicing.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {

// x[1:3, ::2]  ->  GATHER(GATHER(x, [1, 2]), [0, 2, ...])
DEFINE_PATTERN(slice_as_gather, "Replaces SLICE or STRIDED_SLICE with a GATHER for each axis that it cuts",
               .ops = {Op::SLICE, Op::STRIDED_SLICE}) {
  Tensor* x = node.input();
  require_fixed_layout(node, x);
  const ops::Slicing slicing = slicing_of(node);
  for (int axis = 0; axis < x->rank(); ++axis) {
    const auto [begin, count, step] = slicing.ranges[axis];
    if (count == x->shape()[axis] && step == 1) continue;
    if (count > largest_new_constant) return decline("an axis of ", count, " is too long");
    Integers places;
    for (Dim i = 0; i < count; ++i) places.push_back(begin + i * step);
    x = b.gather(x, b.int32s(places), axis);
  }
  return b.replace(stored_as(b, x, node.output()));
}

// SLICE(x, begin, [-1, 2])  ->  SLICE(x, begin, [5, 2])
DEFINE_PATTERN(explicit_slice, "Normalises SLICE to int32 bounds, no size of -1, and its input's quantisation",
               .ops = {Op::SLICE}) {
  Tensor* x = node.input();
  const Integers begin = constant_integers(node.input(1), "the bounds");
  const Integers sizes = constant_integers(node.input(2), "the sizes");
  const bool is_plain = std::ranges::count(sizes, -1) == 0 && node.input(1)->dtype() == DType::INT32 &&
                        node.input(2)->dtype() == DType::INT32 && x->quant() == node.output()->quant();
  if (is_plain) return no_match();
  require_fixed_layout(node, x);
  return b.replace(stored_as(b, take_ranges(b, x, ops::resolve_slice(x->shape(), begin, sizes).ranges), node.output()));
}

// x[1:3, ::2]  ->  SLICE, RESHAPE to pairs, SLICE of the first of each, RESHAPE
DEFINE_PATTERN(strided_slice_as_slices, "Replaces STRIDED_SLICE with SLICE, RESHAPE and CONCATENATION",
               .ops = {Op::STRIDED_SLICE}) {
  Tensor* x = node.input();
  require_fixed_layout(node, x);
  return b.replace(stored_as(b, take_ranges(b, x, slicing_of(node).ranges), node.output()));
}

// REVERSE_V2(x)  ->  CONCATENATION(x[2], x[1], x[0])
DEFINE_PATTERN(reverse_as_slices, "Replaces REVERSE_V2 of short axes with concatenated slices",
               .ops = {Op::REVERSE_V2}) {
  Tensor* x = node.input();
  require_fixed_layout(node, x);
  for (const int64_t given : constant_integers(node.input(1), "the axes")) {
    const int axis = x->shape().axis(given);
    x = take_range(b, x, axis, {x->shape()[axis] - 1, x->shape()[axis], -1});
  }
  return b.replace(stored_as(b, x, node.output()));
}

// GATHER(x, [4, 5, 0])  ->  CONCATENATION(x[4:6], x[0:1])
DEFINE_PATTERN(gather_as_slices,
               "Replaces GATHER with concatenated slices if its indices are constant, and regular or in few runs",
               .ops = {Op::GATHER}) {
  Tensor* x = node.input();
  if (!node.input(1)->is_plain_constant() || node.options[opt::batch_dims] != 0) return no_match();
  require_fixed_layout(node, x);
  const int axis = x->shape().axis(node.options[opt::axis]);
  const Integers places = node.input(1)->value().integers();
  const auto [least, most] = std::ranges::minmax(places);
  if (least < 0 || most >= x->shape()[axis]) return decline("an index is outside axis ", axis, " of ", x->shape());
  return b.replace(stored_as(b, take_indices(b, x, axis, places), node.output()));
}

}  // namespace opfit::transforms
