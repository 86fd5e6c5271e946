// ARG_MAX for backends that limit the axis that it searches.

#include "transforms/builders/floats.hpp"
#include "transforms/builders/quantized.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/builders/windows.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

constexpr Dim longest_searched_row = 127;

Tensor* largest_along(Builder& b, Tensor* x, int axis) {
  return b.make(Op::REDUCE_MAX, {x, b.int32s({axis})}, {{opt::keep_dims, true}});
}

// 0 where `x` is the largest along axis 1, and the lowest value elsewhere: with this scale, one step overflows.
Tensor* shortfall_of(Builder& b, Tensor* x) {
  const Result fine{DType::INT8, Quantization::per_tensor(x->quant().scale() / 256, INT8_MAX)};
  return b.make(Op::SUB, {x, largest_along(b, x, 1)}, {}, fine);
}

}  // namespace

// ARG_MAX(x, axis)  ->  ARG_MAX(TRANSPOSE(x), last axis)
DEFINE_PATTERN(search_last_axis, "Transposes the input of ARG_MAX to rank 3, with the searched axis last",
               .ops = {Op::ARG_MAX}) {
  require_static_operands(node);
  Tensor* x = node.input();
  const int axis = x->shape().axis(constant_integers(node.input(1), "the axes").at(0));
  if (axis == x->rank() - 1 && x->rank() == 3) return no_match();
  const Shape view = x->shape().around(axis);
  Tensor* rows = view[2] == 1 ? b.reshape(x, {view[0], 1, view[1]}) : b.transpose(b.reshape(x, view), {0, 2, 1});
  return b.replace(b.cast(b.reshape(b.arg_max(rows, 2), node.output()->shape()), node.output()->dtype()));
}

// ARG_MAX([n, length])  ->  REDUCE_MAX, ARG_MAX           the first block that holds a maximum
//                           SUB, ADD, SUB, MUL, ADD       every other block sinks to the lowest value
//                           REDUCE_MAX, ARG_MAX           the place within that block
//                           MUL, ADD                      the index
DEFINE_PATTERN(search_in_blocks, "Splits an int8 ARG_MAX over 128 to 16,129 values into two over at most 127",
               .ops = {Op::ARG_MAX}) {
  require_static_operands(node);
  Tensor* x = node.input();
  const Dim length = x->shape().back(), rows = x->shape().elements() / length;
  const bool is_last = x->shape().axis(constant_integers(node.input(1), "the axes").at(0)) == x->rank() - 1;
  if (!is_last || length <= longest_searched_row || x->dtype() != DType::INT8 || !is_quantized_byte(x))
    return no_match();
  const Dim blocks = ceil_div(length, longest_searched_row), width = ceil_div(length, blocks);
  if (blocks > longest_searched_row) return decline("the axis has ", length, " values, and the limit is 16,129");

  x = b.reshape(x, {rows, length});
  if (const Dim missing = blocks * width - length; missing > 0) x = b.concatenate({x, b.slice(x, 1, 0, missing)}, 1);
  x = b.reshape(x, {rows, blocks, 1, width});
  Tensor* peaks = largest_along(b, x, 3);
  Tensor* shortfall = shortfall_of(b, peaks);
  Integers ranks;
  for (Dim block = 0; block < blocks; ++block) ranks.push_back(INT8_MAX - block);
  Tensor* scores =
      b.add(shortfall, b.constant(Array::of_integers(shortfall->type.with_shape({1, blocks, 1, 1}), ranks)));
  Tensor* undo_fine_scales =
      b.constant(Array::of_integers({DType::INT8, {}, Quantization::per_tensor(256 * 256, 0)}, {1}));
  Tensor* penalty = b.make(Op::MUL, {shortfall_of(b, scores), undo_fine_scales}, {},
                           {DType::INT8, Quantization::per_tensor(x->quant().scale(), INT8_MAX)});
  Tensor* winner = largest_along(b, b.add(x, penalty), 1);

  // An NPU wants a scale on int32 tensors too, which LiteRT ignores.
  const Result whole{DType::INT32, Quantization::per_tensor(1, 0)};
  const auto search = [&](Tensor* values, Dim count) {
    return b.make(Op::ARG_MAX, {b.reshape(values, {rows, count}), b.int32(1)}, {{opt::output_type, DType::INT32}},
                  whole);
  };
  Tensor* start =
      b.mul(search(peaks, blocks), b.constant(Array::of_integers({DType::INT32, {}, whole.quant}, {width})));
  Tensor* indices = b.reshape(b.add(start, search(winner, width)), node.output()->shape(), DType::INT32);
  return b.replace(b.cast(indices, node.output()->dtype()));
}

// ARG_MAX(x)  ->  ARG_MAX(GATHER(x, [0, ..., n, n, n])); a repeat never wins a tie
DEFINE_PATTERN(fill_search_axis,
               "Repeats the last value along the last axis of ARG_MAX until the length is a multiple of 4",
               .ops = {Op::ARG_MAX}) {
  require_static_operands(node);
  Tensor* x = node.input();
  const int axis = x->shape().axis(constant_integers(node.input(1), "the axes").at(0));
  const Dim length = x->shape()[axis];
  if (axis != x->rank() - 1 || axis == 0 || length % 4 == 0) return no_match();
  const Dim filled = ceil_div(length, 4) * 4;
  Tensor* places = index_table(b, {filled}, filled, 1, [&](Dim i, Dim) { return std::min(i, length - 1); });
  return b.replace(b.remake(node, {b.gather(x, places, axis), node.input(1)}));
}

}  // namespace opfit::transforms
