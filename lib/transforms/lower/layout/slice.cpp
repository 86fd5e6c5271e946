// SLICE, STRIDED_SLICE and REVERSE_V2.
#include <algorithm>
#include <cmath>

#include "transforms/builders/floats.hpp"
#include "transforms/builders/indices.hpp"
#include "transforms/builders/matrices.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {

// SLICE(x, begin, [-1, 2])  ->  SLICE(x, begin, [5, 2])
DEFINE_PATTERN(explicit_slice, "Normalises SLICE to int32 bounds, no size of -1, and its input's quantisation",
               .ops = {Op::SLICE}) {
  Tensor* x = node.input();
  const Integers begin = constant_integers(node.input(In::begin), "the bounds");
  const Integers sizes = constant_integers(node.input(In::size), "the sizes");
  const bool is_plain = std::ranges::count(sizes, -1) == 0 && node.input(In::begin)->dtype() == DType::INT32 &&
                        node.input(In::size)->dtype() == DType::INT32 && x->quant() == node.output()->quant();
  if (is_plain) return no_match();
  require_fixed_layout(node, x);
  return b.replace(stored_as(b, take_ranges(b, x, ops::resolve_slice(x->shape(), begin, sizes).ranges), node.output()));
}

// x[::-2, None, -1]  ->  RESHAPE(STRIDED_SLICE(REVERSE_V2(x)))
DEFINE_PATTERN(
    slice_forwards,
    "Rewrites a slice as a STRIDED_SLICE without masks or negative numbers, using REVERSE_V2 for negative strides",
    .ops = {Op::SLICE, Op::STRIDED_SLICE}) {
  if (!are_parameters_constant(node) || !has_known_shape(*node.input()) || node.input()->rank() == 0) return no_match();
  Tensor* x = node.input();
  const auto operand = [&](In name) { return node.input(name)->value().integers(); };
  const ops::Slicing slicing = slicing_of(node);
  if (slicing.shape.elements() == 0 || x->rank() > 5) return no_match();
  Integers begins, ends, strides;
  for (int axis = 0; axis < x->rank(); ++axis) {
    const auto [begin, count, step] = slicing.ranges[axis];
    if (step < 0) x = b.make(Op::REVERSE_V2, {x, b.int32s({axis})});
    begins.push_back(step < 0 ? x->shape()[axis] - 1 - begin : begin);
    strides.push_back(std::abs(step));
    ends.push_back(begins.back() + (count - 1) * strides.back() + 1);
  }
  if (node.op == Op::STRIDED_SLICE && begins == operand(In::begin) && ends == operand(In::end) &&
      strides == operand(In::strides) && node.options == Options("StridedSliceOptions", {}))
    return no_match();
  Tensor* part = b.make(Op::STRIDED_SLICE, {x, b.int32s(begins), b.int32s(ends), b.int32s(strides)}, {},
                        Result::like(node.output()));
  return b.replace(b.reshape(part, slicing.shape));
}

// SLICE([5,3])  ->  RESHAPE(STRIDED_SLICE([1,1,5,3]))
DEFINE_PATTERN(slice_at_rank_4, "Runs a forward slice of real values at rank 4",
               .ops = {Op::SLICE, Op::STRIDED_SLICE}) {
  Tensor* x = node.input();
  if (x->rank() >= 4 || !x->type.is_real()) return no_match();
  require_static_operands(node);
  Integers begins(4 - x->rank(), 0), ends(begins.size(), 1), strides(begins.size(), 1);
  for (const ops::AxisRange& range : slicing_of(node).ranges) {
    if (range.step < 1) return no_match();
    begins.push_back(range.begin);
    ends.push_back(range.begin + (range.count - 1) * range.step + 1);
    strides.push_back(range.step);
  }
  Tensor* part = b.make(Op::STRIDED_SLICE,
                        {b.reshape(x, x->shape().widened(4)), b.int32s(begins), b.int32s(ends), b.int32s(strides)});
  return b.replace(stored_as(b, part, node.output()));
}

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
  for (const int64_t axis : constant_axes(node))
    x = take_range(b, x, static_cast<int>(axis), {x->shape()[axis] - 1, x->shape()[axis], -1});
  return b.replace(stored_as(b, x, node.output()));
}

}  // namespace opfit::transforms
