// ARG_MAX and ARG_MIN, for backends that take only some axes, lengths or types.
#include <algorithm>

#include "transforms/builders/floats.hpp"
#include "transforms/builders/indices.hpp"
#include "transforms/builders/quantized.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/builders/windows.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

// The mirrored zero point keeps all 256 values apart.
Tensor* negated_bytes(Builder& b, Tensor* x) {
  const int64_t zero = x->quant().zero_point();
  const Result mirrored{x->dtype(),
                        Quantization::per_tensor(x->quant().scale(), (x->dtype() == DType::INT8 ? -1 : 255) - zero)};
  return b.make(Op::SUB, {b.constant(Array::of_integers(x->type.with_shape({}), {zero})), x}, {}, mirrored);
}

constexpr Dim max_row_length = 127;

Tensor* largest_along(Builder& b, Tensor* x, int axis) {
  return b.make(Op::REDUCE_MAX, {x, b.int32s({axis})}, {{opt::keep_dims, true}});
}

// 0 where `x` is the largest along axis 1, and the lowest value elsewhere: with this scale, one step overflows.
Tensor* gap_to_maximum(Builder& b, Tensor* x) {
  const Result fine{DType::INT8, Quantization::per_tensor(x->quant().scale() / 256, INT8_MAX)};
  return b.make(Op::SUB, {x, largest_along(b, x, 1)}, {}, fine);
}

}  // namespace

// ARG_MIN(x)  ->  ARG_MAX(-x)
DEFINE_PATTERN(arg_min_as_arg_max, "Replaces ARG_MIN with ARG_MAX of the negated input",
               .exactness = Exactness::finite_inputs, .ops = {Op::ARG_MIN}) {
  Tensor* x = node.input();
  if (x->dtype() != DType::FLOAT32 && !is_quantized_byte(x))
    return decline("the input is ", x->dtype(), ", expected float32 or quantised 8-bit values");
  Tensor* negated = is_quantized_byte(x) ? negated_bytes(b, x) : b.mul(x, b.scalar(-1));
  return b.replace(b.cast(b.arg_max(negated, constant_axis(node)), node.output()->dtype()));
}

// ARG_MAX(x)  ->  RESHAPE above rank 4, ARG_MAX to int32 along a positive int32 axis, RESHAPE, CAST
DEFINE_PATTERN(plain_arg_max, "Normalises ARG_MAX to a non-negative axis, rank 4 at most and an int32 result",
               .ops = {Op::ARG_MAX}) {
  Tensor* x = node.input();
  if (!x->is_static()) return no_match();
  const int axis = constant_axis(node);
  const bool plain_axis =
      node.input(In::axes)->dtype() == DType::INT32 && node.input(In::axes)->value().integers()[0] == axis;
  if (x->rank() <= 4 && plain_axis && node.output()->dtype() == DType::INT32) return no_match();
  Tensor* indices =
      x->rank() <= 4 ? b.arg_max(x, axis) : b.arg_max(b.reshape(x, x->shape().around(axis).with_inserted(2, 1)), 1);
  return b.replace(b.cast(b.reshape(indices, node.output()->shape()), node.output()->dtype()));
}

// ARG_MAX(x, axis)  ->  ARG_MAX(TRANSPOSE(x), last axis)
DEFINE_PATTERN(search_last_axis, "Transposes the input of ARG_MAX to rank 3, with its axis last",
               .ops = {Op::ARG_MAX}) {
  require_static_operands(node);
  Tensor* x = node.input();
  const int axis = constant_axis(node);
  if (axis == x->rank() - 1 && x->rank() == 3) return no_match();
  const Shape view = x->shape().around(axis);
  Tensor* rows = view[2] == 1 ? b.reshape(x, {view[0], 1, view[1]}) : b.transpose(b.reshape(x, view), {0, 2, 1});
  return b.replace(b.cast(b.reshape(b.arg_max(rows, 2), node.output()->shape()), node.output()->dtype()));
}

// ARG_MAX(x)  ->  ARG_MAX(GATHER(x, [0, ..., n, n, n])); a repeat never wins a tie
DEFINE_PATTERN(fill_search_axis,
               "Repeats the last value along the last axis of ARG_MAX until the length is a multiple of 4",
               .ops = {Op::ARG_MAX}) {
  require_static_operands(node);
  Tensor* x = node.input();
  const int axis = constant_axis(node);
  const Dim length = x->shape()[axis];
  if (axis != x->rank() - 1 || axis == 0 || length % 4 == 0) return no_match();
  const Dim filled = ceil_div(length, 4) * 4;
  Tensor* places = index_table(b, {filled}, filled, 1, [&](Dim i, Dim) { return std::min(i, length - 1); });
  return b.replace(b.remake(node, {{In::data, b.gather(x, places, axis)}}));
}

// Splits the axis into blocks, and takes the first extreme value of the first block that has one:
//   SUM(ONE_HOT(ARG_MAX(REDUCE_MAX(blocks))) * (ARG_MAX(blocks) + the blocks' starts))
DEFINE_PATTERN(
    search_in_two_stages,
    "Splits ARG_MAX or ARG_MIN over more than 65,535 elements into two stages: within blocks, then across them",
    .exactness = Exactness::finite_inputs, .ops = {Op::ARG_MAX, Op::ARG_MIN}) {
  Tensor* x = node.input();
  if (!has_known_shape(*x) || !node.input(In::axes)->is_plain_constant()) return no_match();
  const int axis = constant_axis(node);
  const Dim length = x->shape()[axis];
  if (length <= max_npu_axis) return no_match();
  const Dim block = largest_divisor(length, max_npu_axis);
  const Dim count = length / block;
  if (count > max_npu_axis) return decline("an axis of ", length, " cannot be cut into equal blocks");

  const Shape shape{x->shape().elements(0, axis), count, block, x->shape().elements(axis + 1, x->rank())};
  Tensor* blocks = reshaped_from_source(b, x, shape);
  const auto index_of = [&](Tensor* values, int along) {
    return b.make(node.op, {values, b.int32(along)}, {{opt::output_type, DType::INT32}}, DType::INT32);
  };
  Tensor* best = b.make(node.op == Op::ARG_MAX ? Op::REDUCE_MAX : Op::REDUCE_MIN, {blocks, b.int32s({2})});
  Tensor* chosen =
      b.make(Op::ONE_HOT, {index_of(best, 1), b.int32(count), b.int32(1), b.int32(0)}, {{opt::axis, 1}}, DType::INT32);
  Integers starts;
  for (Dim start = 0; start < length; start += block) starts.push_back(start);
  Tensor* positions = b.add(index_of(blocks, 2), b.int32s(starts, {1, count, 1}));
  Tensor* index = b.make(Op::SUM, {b.mul(chosen, positions), b.int32s({1})});
  return b.replace(b.cast(b.reshape(index, node.output()->shape()), node.output()->dtype()));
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
  const bool is_last = constant_axis(node) == x->rank() - 1;
  if (!is_last || length <= max_row_length || x->dtype() != DType::INT8 || !is_quantized_byte(x)) return no_match();
  const Dim blocks = ceil_div(length, max_row_length), width = ceil_div(length, blocks);
  if (blocks > max_row_length) return decline("the axis has ", length, " values, and the limit is 16,129");

  x = b.reshape(x, {rows, length});
  if (const Dim missing = blocks * width - length; missing > 0) x = b.concatenate({x, b.slice(x, 1, 0, missing)}, 1);
  x = b.reshape(x, {rows, blocks, 1, width});
  Tensor* peaks = largest_along(b, x, 3);
  Tensor* gaps = gap_to_maximum(b, peaks);
  Integers ranks;
  for (Dim block = 0; block < blocks; ++block) ranks.push_back(INT8_MAX - block);
  Tensor* scores = b.add(gaps, b.constant(Array::of_integers(gaps->type.with_shape({1, blocks, 1, 1}), ranks)));
  Tensor* undo_fine_scales =
      b.constant(Array::of_integers({DType::INT8, {}, Quantization::per_tensor(256 * 256, 0)}, {1}));
  Tensor* penalty = b.make(Op::MUL, {gap_to_maximum(b, scores), undo_fine_scales}, {},
                           {DType::INT8, Quantization::per_tensor(x->quant().scale(), INT8_MAX)});
  Tensor* winner = largest_along(b, b.add(x, penalty), 1);

  // An NPU wants a scale on int32 tensors too, which LiteRT ignores.
  const Result whole{DType::INT32, Quantization::per_tensor(1, 0)};
  const auto index_of = [&](Tensor* values, Dim count) {
    return b.make(Op::ARG_MAX, {b.reshape(values, {rows, count}), b.int32(1)}, {{opt::output_type, DType::INT32}},
                  whole);
  };
  Tensor* start =
      b.mul(index_of(peaks, blocks), b.constant(Array::of_integers({DType::INT32, {}, whole.quant}, {width})));
  Tensor* indices = b.reshape(b.add(start, index_of(winner, width)), node.output()->shape(), DType::INT32);
  return b.replace(b.cast(indices, node.output()->dtype()));
}

}  // namespace opfit::transforms
