#include "transforms/builders/slicing.hpp"

#include <algorithm>

#include "ops/activation.hpp"
#include "ops/operators.hpp"
#include "rewrite/builder.hpp"
#include "transforms/builders/matrices.hpp"

namespace opfit::transforms {
namespace {

using ops::AxisRange;

constexpr int highest_slice_rank = 5;  // in LiteRT

Tensor* take_run(Builder& b, Tensor* x, int axis, Dim begin, Dim count) {
  if (x->rank() <= highest_slice_rank || count == x->shape()[axis]) return b.slice(x, axis, begin, count);
  return b.reshape(b.slice(b.reshape(x, x->shape().around(axis)), 1, begin, count), x->shape().with(axis, count));
}

// Reshapes the axis into rows of `step` elements and keeps one column.
Tensor* take_steps(Builder& b, Tensor* x, int axis, const AxisRange& range) {
  const auto [begin, count, step] = range;
  const Shape& shape = x->shape();
  if (count == 1 || step == 1) return take_run(b, x, axis, begin, count);
  if (count * step > shape[axis]) {
    Tensor* whole_rows = take_steps(b, x, axis, {begin, count - 1, step});
    return b.concatenate({whole_rows, take_run(b, x, axis, begin + (count - 1) * step, 1)}, axis);
  }
  const Dim start = std::min(begin, shape[axis] - count * step);
  const Shape folded{shape.elements(0, axis), count, step, shape.elements(axis + 1, x->rank())};
  Tensor* rows = b.reshape(take_run(b, x, axis, start, count * step), folded);
  return b.reshape(b.slice(rows, 2, begin - start, 1), shape.with(axis, count));
}

Tensor* repeat_each(Builder& b, Tensor* x, int axis, Dim times) {
  return b.reshape(tiled(b, b.reshape(x, x->shape().around(axis)), 2, times),
                   x->shape().with(axis, x->shape()[axis] * times));
}

// Whether the indices rise by `step`, with each one repeated `times` times.
bool rises_evenly(const Integers& places, Dim times, Dim step) {
  for (Dim i = 0; i < std::ssize(places); ++i)
    if (places[i] != places[0] + i / times * step) return false;
  return step > 0 && std::ssize(places) % times == 0;
}

// Whether every index exceeds the one `period` before it by the same amount, as in overlapping frames.
bool has_period(const Integers& places, Dim period) {
  const Dim step = places[period] - places[0];
  for (Dim i = period; i < std::ssize(places); ++i)
    if (places[i] - places[i - period] != step) return false;
  return step > 0 && std::ssize(places) % period == 0;
}

// Takes a strided range from each index of the first period, and interleaves the ranges.
Tensor* take_periods(Builder& b, Tensor* x, int axis, const Integers& places, Dim period) {
  Tensors columns;
  for (Dim i = 0; i < period; ++i) {
    const AxisRange range{places[i], std::ssize(places) / period, places[period] - places[0]};
    Tensor* column = take_steps(b, x, axis, range);
    columns.push_back(b.reshape(column, column->shape().around(axis)));
  }
  return b.reshape(b.concatenate(columns, 2), x->shape().with(axis, std::ssize(places)));
}

void require_few_parts(Dim count) {
  require(count <= max_parts, "it would take ", count, " copies along one axis, and the limit is ", max_parts);
}

}  // namespace

void require_fixed_layout(const Node& node, const Tensor* data) {
  for (const Tensors* tensors : {&node.inputs(), &node.outputs()})
    for (const Tensor* tensor : *tensors)
      if (tensor != nullptr && !has_known_shape(*tensor))
        throw DynamicShapeError(cat("the shape ", open_shape(tensor), " is dynamic"));
  const auto is_empty = [](const Tensor* tensor) { return tensor->is_used() && tensor->shape().elements() == 0; };
  require(!is_empty(data) && std::ranges::none_of(node.outputs(), is_empty), "a tensor is empty");

  require(!data->quant().is_per_channel(), "the input is quantised per channel");
}

Integers constant_integers(const Tensor* operand, std::string_view role) {
  require(operand->is_plain_constant(), role, " are not constant");
  return operand->value().integers();
}

ops::Slicing slicing_of(const Node& node) {
  const auto bounds = [&](In operand) { return constant_integers(node.input(operand), "the bounds and strides"); };
  const Shape& shape = node.input()->shape();
  return node.op == Op::SLICE
             ? ops::resolve_slice(shape, bounds(In::begin), bounds(In::size))
             : ops::resolve_strided_slice(shape, bounds(In::begin), bounds(In::end), bounds(In::strides), node.options);
}

Tensor* take_range(Builder& b, Tensor* x, int axis, const AxisRange& range) {
  if (range.step > 0) return take_steps(b, x, axis, range);
  // A long run is reversed as blocks, and within each block.
  if (const Dim block = largest_divisor(range.count, 16);
      range.step == -1 && range.count > max_parts && block + range.count / block <= max_parts) {
    const Dim blocks = range.count / block;
    Tensor* run = take_run(b, x, axis, range.begin + 1 - range.count, range.count);
    const Shape rows = run->shape().around(axis);
    Tensor* y = take_range(b, b.reshape(run, {rows[0], blocks, block * rows[2]}), 1, {blocks - 1, blocks, -1});
    y = take_range(b, b.reshape(y, {rows[0] * blocks, block, rows[2]}), 1, {block - 1, block, -1});
    return b.reshape(y, run->shape());
  }
  require_few_parts(range.count);
  Integers places;
  for (Dim i = 0; i < range.count; ++i) places.push_back(range.begin + i * range.step);
  return take_indices(b, x, axis, places);
}

Tensor* take_ranges(Builder& b, Tensor* x, const std::vector<AxisRange>& ranges) {
  // One SLICE serves all axes that have no step.
  Shape begin(ranges.size(), 0);
  Shape size = x->shape();
  std::vector<int> other_axes;
  for (int axis = 0; axis < x->rank(); ++axis) {
    if (ranges[axis].step == 1 && x->rank() <= highest_slice_rank) {
      begin[axis] = ranges[axis].begin;
      size[axis] = ranges[axis].count;
    } else {
      other_axes.push_back(axis);
    }
  }
  if (size != x->shape()) x = b.make(Op::SLICE, {x, b.int32s(begin), b.int32s(size)});
  for (const int axis : other_axes) x = take_range(b, x, axis, ranges[axis]);
  return x;
}

Tensor* take_indices(Builder& b, Tensor* x, int axis, const Integers& places) {
  const Dim count = std::ssize(places);
  const Dim times = std::ranges::find_if(places, [&](Dim place) { return place != places[0]; }) - places.begin();
  const Dim step = times < count ? places[times] - places[0] : 1;
  if (rises_evenly(places, times, step)) {
    Tensor* once = take_steps(b, x, axis, {places[0], count / times, step});
    return times == 1 ? once : repeat_each(b, once, axis, times);
  }
  std::vector<AxisRange> runs;
  for (const Dim place : places) {
    if (runs.empty() || place != runs.back().begin + runs.back().count) runs.push_back({place, 0, 1});
    ++runs.back().count;
  }
  for (Dim period = 2; period <= std::min(max_parts, std::ssize(runs) / 4); ++period)
    if (has_period(places, period)) return take_periods(b, x, axis, places, period);
  require_few_parts(std::ssize(runs));
  Tensors parts;
  for (const AxisRange& run : runs) parts.push_back(take_run(b, x, axis, run.begin, run.count));
  return b.concatenate(parts, axis);
}

Tensor* tiled(Builder& b, Tensor* x, int axis, Dim count) {
  // Many copies are concatenated in blocks of four, so that there are few operands and each copy is large.
  constexpr Dim block = 4;
  if (count <= block + 1) return b.concatenate(Tensors(count, x), axis);
  Tensors parts(count % block, x);
  parts.push_back(tiled(b, tiled(b, x, axis, block), axis, count / block));
  return b.concatenate(parts, axis);
}

Tensor* stored_as(Builder& b, Tensor* x, const Tensor* output) {
  const Quantization& from = x->quant();
  const Quantization& to = output->quant();
  if (from != to && !is_float(x->dtype()) && bit_width(x->dtype()) <= 16) {
    require(has_moderate_scale(x) && has_moderate_scale(output), "the input has ", from, " and the output ", to);
    const double shift = static_cast<double>(from.zero_point()) - static_cast<double>(to.zero_point());
    Tensor* real = b.make(Op::DEQUANTIZE, {x}, {}, DType::FLOAT32);
    if (from.scale() != to.scale()) real = b.mul(real, b.scalar(to.scale() / from.scale()));
    if (shift != 0) real = b.add(real, b.scalar(static_cast<float>(shift * static_cast<double>(to.scale()))));
    x = b.make(Op::QUANTIZE, {real}, {}, Result::like(output));
  }
  return b.reshape(x, output->shape());
}

bool has_moderate_scale(const Tensor* x) {
  const Quantization& quant = x->quant();
  return quant.scales.size() == 1 && quant.scale() >= 0x1p-50F && quant.scale() <= 0x1p50F &&
         ops::range_of(x->dtype()).clamp(quant.zero_point()) == quant.zero_point();
}

Tensor* reshaped_from_source(Builder& b, Tensor* x, const Shape& shape) {
  const Node* producer = x->producer();
  const bool is_view = producer != nullptr && producer->op == Op::RESHAPE && has_known_shape(*producer->input()) &&
                       producer->input()->quant() == x->quant();
  return b.reshape(is_view ? producer->input() : x, shape);
}

bool are_parameters_constant(const Node& node) {
  return std::all_of(node.inputs().begin() + 1, node.inputs().end(),
                     [](const Tensor* x) { return x != nullptr && x->is_plain_constant(); });
}

}  // namespace opfit::transforms
