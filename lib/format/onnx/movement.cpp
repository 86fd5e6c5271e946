// The mappings of operators that move, repeat or count elements.
#include <numeric>

#include "format/onnx/mapping.hpp"
#include "format/onnx/sizes.hpp"
#include "ir/real_values.hpp"
#include "ops/layout/slicing.hpp"

namespace opfit::onnx {
namespace {

Value reshaped_by_operand(const Site& s) {
  Writer& w = s.w;
  const KnownSizes known = known_sizes(s.input(In::shape));
  Integers fixed;
  for (const std::optional<int64_t>& size : known) fixed.push_back(size.value_or(dynamic_dim));
  if (!known.empty() && is_deducible(Shape(fixed))) return reshaped_exactly(w, s.in(), fixed);
  const Value x = s.in(), shape = s.int64s(In::shape);
  if (has_known_shape(*s.input()) && s.input()->shape().elements() > 0) return w.op("Reshape", {x, shape});
  // Sizes that are computed one by one are taken from shapes, and so are not -1.
  const bool may_deduce = std::ranges::count(known, -1) > 0 || s.input(In::shape)->producer() == nullptr ||
                          s.input(In::shape)->producer()->op != Op::PACK;
  return reshaped_exactly(w, x, may_deduce && w.has("ReduceProd") ? with_deduced_size(w, x, shape) : shape,
                          static_cast<int>(known.size()));
}

Values reshape(const Site& s) {
  const Tensor *sizes = s.node.optional_input(In::shape), *y = s.node.output();
  const bool is_listed = sizes != nullptr && sizes->rank() == 1 && sizes->shape()[0] > 0;
  if (is_listed && !(sizes->is_constant() && has_known_shape(*y))) return {reshaped_by_operand(s)};
  require(has_known_rank(*y) && is_deducible(open_shape(y)), "its result has several dynamic sizes");
  return {reshaped_exactly(s.w, s.in(), open_shape(y))};
}

Values squeeze(const Site& s) {
  const Integers axes = s.options()[opt::squeeze_dims];
  if (has_known_shape(*s.node.output())) return {reshaped_exactly(s.w, s.in(), s.node.output()->shape())};
  return {axes.empty() ? s.w.op("Squeeze", {s.in()}) : s.w.squeeze(s.in(), axes)};
}

Values pack(const Site& s) {
  const int64_t axis = s.options()[opt::axis];
  Values parts = s.all_inputs();
  for (Value& part : parts) part = s.w.requantized(s.node.output(), s.w.unsqueeze(part, {axis}));
  return {s.w.concatenate(parts, axis)};
}

Values split_along(const Site& s, int64_t signed_axis) {
  const int axis = s.input(In::data)->shape().axis(signed_axis);
  Integers sizes;
  for (const Tensor* y : s.node.outputs()) sizes.push_back(s.node.op == Op::UNPACK ? 1 : open_shape(y)[axis]);
  if (std::ranges::count(sizes, dynamic_dim) == 0)
    return s.w.with_list("Split", s.in(In::data), "split", sizes, sizes.size(), {{"axis", axis}});
  if (s.node.op == Op::SPLIT_V) {  // a size of -1 takes the rest
    Writer& w = s.w;
    require(w.opset() >= 13, "computed sizes need opset 13");
    const Value x = s.in(In::data), given = s.int64s(In::sizes);
    const Value excess = w.op("Sub", {size_along(w, x, axis), w.reduce("ReduceSum", given, {0}, true)});
    return w.ops("Split", {x, w.op("Add", {given, w.op("Mul", {ones_where(w, given, -1), excess})})}, sizes.size(),
                 {{"axis", axis}});
  }
  Attributes attributes{{"axis", axis}};
  if (s.w.opset() >= 18) attributes.emplace_back("num_outputs", sizes.size());
  return s.w.ops("Split", {s.in(In::data)}, sizes.size(), attributes);
}

Values unpack(const Site& s) {
  Values parts = split_along(s, s.options()[opt::axis]);
  for (Value& part : parts) part = s.w.squeeze(s.w.requantized(s.node.output(), part), {s.options()[opt::axis]});
  return parts;
}

bool has_fixed_bounds(const Site& s) {
  return has_known_shape(*s.input()) &&
         std::ranges::all_of(std::span(s.node.inputs()).subspan(1), &Tensor::is_plain_constant);
}

Values fixed_slice(const Site& s, const ops::Slicing& slicing) {
  Integers begins, ends, axes, steps;
  Shape counts;
  for (const auto& [begin, count, step] : slicing.ranges) {
    counts.push_back(count);
    if (step == 1 && count == s.input()->shape()[counts.size() - 1]) continue;
    begins.push_back(begin);
    ends.push_back(begin + count * step < 0 ? INT64_MIN : begin + count * step);
    axes.push_back(counts.rank() - 1);
    steps.push_back(step);
  }
  Writer& w = s.w;
  const Value y =
      axes.empty() ? s.in()
                   : w.op("Slice", {s.in(), w.integers(begins), w.integers(ends), w.integers(axes), w.integers(steps)});
  return {counts == slicing.shape
              ? y
              : reshaped_exactly(w, axes.empty() ? y : w.requantized(s.node.output(), y), slicing.shape)};
}

Values slice(const Site& s) {
  if (has_fixed_bounds(s))
    return fixed_slice(s, ops::resolve_slice(s.input()->shape(), s.constants(In::begin), s.constants(In::size)));
  Writer& w = s.w;
  const Value begins = s.int64s(In::begin), sizes = s.int64s(In::size);
  const Value to_the_end = w.op(
      "Mul", {w.cast(w.op("Less", {sizes, w.scalar(0, DType::INT64)}), DType::INT64), w.scalar(0x1p40, DType::INT64)});
  return {w.op("Slice", {s.in(), begins, w.op("Add", {w.op("Add", {begins, sizes}), to_the_end})})};
}

Value reversed(Writer& w, const Value& x, const Integers& axes) {
  const auto each = [&](int64_t value) { return w.integers(Integers(axes.size(), value)); };
  return axes.empty() ? x : w.op("Slice", {x, each(-1), each(INT64_MIN), w.integers(axes), each(-1)});
}

// One axis at a time, since each entry of the bounds may keep, drop or add one.
Values strided_slice(const Site& s) {
  const Integers steps = s.constants(In::strides);
  if (has_fixed_bounds(s))
    return fixed_slice(s, ops::resolve_strided_slice(s.input()->shape(), s.constants(In::begin), s.constants(In::end),
                                                     steps, s.options()));
  require(s.options()[opt::ellipsis_mask] == 0 && !s.options()[opt::offset],
          "it has an ellipsis or offsets, and dynamic bounds");
  Writer& w = s.w;
  Value y = s.in();
  for (int64_t i = 0, axis = 0; i < std::ssize(steps); ++i) {
    const auto has = [&](opt::Field<int64_t> mask) { return (s.options()[mask] >> i & 1) != 0; };
    const auto bound = [&](In operand, opt::Field<int64_t> mask, bool is_low) {
      if (has(mask)) return w.integers({is_low ? INT64_MIN : INT64_MAX});
      return s.input(operand)->is_constant() ? w.integers({s.constants(operand).at(i)})
                                             : w.slice(s.int64s(operand), 0, i, i + 1);
    };
    if (has(opt::new_axis_mask)) {
      y = w.unsqueeze(y, {axis++});
    } else if (has(opt::shrink_axis_mask)) {
      y = w.op("Gather",
               {y, has(opt::begin_mask) ? w.scalar(0, DType::INT64)
                                        : w.reshape(bound(In::begin, opt::begin_mask, true), {})},
               {{"axis", axis}});
    } else {
      // Going backwards, Slice clamps its bounds otherwise. So the axis is reversed, and then sliced forwards.
      const auto forward_bound = [&](In operand, opt::Field<int64_t> mask, bool is_low) {
        const Value given = bound(operand, mask, is_low);
        return steps[i] > 0 || has(mask) ? given : w.op("Sub", {w.integers({-1}), given});
      };
      if (steps[i] < 0) y = reversed(w, y, {axis});
      if (!has(opt::begin_mask) || !has(opt::end_mask) || std::abs(steps[i]) != 1)
        y = w.op("Slice",
                 {y, forward_bound(In::begin, opt::begin_mask, true), forward_bound(In::end, opt::end_mask, false),
                  w.integers({axis}), w.integers({std::abs(steps[i])})});
      ++axis;
    }
  }
  return {y};
}

Values pad(const Site& s) {
  const bool mirrors = s.node.op == Op::MIRROR_PAD;
  require(!mirrors || s.options()[opt::mode] == fb::MirrorPadMode::REFLECT, "its padding repeats the edge");
  require(s.dtype() != DType::BOOL && s.input()->shape().elements() > 0, "its input is bool or empty");
  if (s.rank() == 0) return {s.in()};
  Values inputs{s.in()};
  if (s.input(In::paddings)->is_constant()) {
    const Integers pairs = s.constants(In::paddings);
    Integers amounts(pairs.size());
    for (size_t i = 0; i < pairs.size(); ++i) amounts[i % 2 * pairs.size() / 2 + i / 2] = pairs[i];
    inputs.push_back(s.w.integers(amounts));
  } else {
    inputs.push_back(s.w.reshape(s.w.transpose(s.int64s(In::paddings), {1, 0}), {-1}));
  }
  // Qualcomm's compiler pads uint16 with the code 0 unless it is given a value, and that as a float.
  const Tensor* value = s.node.optional_input(In::value);
  if (s.input()->type.is_quantized() && s.dtype() == DType::FLOAT32 &&
      (value != nullptr ? value->is_plain_constant() : !mirrors))
    inputs.push_back(s.w.scalar(
        value != nullptr ? real_values({s.node.output()->type.with_shape(value->shape()), value->data}).at(0) : 0));
  else if (value != nullptr)
    inputs.push_back(s.rank(In::value) == 0 ? s.in(In::value) : s.w.reshape(s.in(In::value), {}));
  return {s.w.op("Pad", inputs, {{"mode", mirrors ? "reflect" : "constant"}})};
}

Values transpose(const Site& s) {
  Integers order = s.constants(In::permutation);
  for (int64_t& axis : order) axis = s.input()->shape().axis(axis);
  return {order.empty() ? s.in() : s.w.transpose(s.in(), order)};
}

Values gather(const Site& s) {
  require(s.options()[opt::batch_dims] == 0, "it has batch_dims");
  return {s.w.op("Gather", {s.in(), s.w.read(s.input(In::indices))}, {{"axis", s.options()[opt::axis]}})};
}

Values scatter(const Site& s) {
  require(s.w.opset() >= 16, "adding up updates needs opset 16");
  require(!s.input(In::data)->type.is_quantized(), "its updates are quantised");
  const Value zeros = s.w.op("Expand", {s.w.scalar(0, s.dtype(In::data)), s.int64s(In::shape)});
  return {s.w.op("ScatterND", {zeros, s.int64s(In::indices), s.in(In::data)}, {{"reduction", "add"}})};
}

// The positions of the update's elements, moved by the clamped start.
Values update_slice(const Site& s) {
  require(has_known_shape(*s.input()) && has_known_shape(*s.input(In::updates)) && s.rank() > 0,
          "its shapes are dynamic");
  Writer& w = s.w;
  const Shape &whole = s.input()->shape(), &part = s.input(In::updates)->shape(), strides = whole.strides();
  Value positions = w.scalar(0, DType::INT64);
  for (int axis = 0; axis < whole.rank(); ++axis) {
    Integers steps(part[axis]);
    std::iota(steps.begin(), steps.end(), 0);
    const Value start = w.clip(w.slice(s.int64s(In::begin), 0, axis, axis + 1), 0,
                               static_cast<double>(whole[axis] - part[axis]), DType::INT64);
    const Value own = w.op("Add", {w.constant(Array::of(Shape(whole.rank(), 1).with(axis, part[axis]), steps)), start});
    positions = w.op("Add", {positions, w.op("Mul", {own, w.integers({strides[axis]})})});
  }
  const Value flat = w.op("ScatterElements",
                          {w.reshape(s.in(), {-1}), w.reshape(positions, {-1}), w.reshape(s.in(In::updates), {-1})});
  return {reshaped_exactly(w, flat, whole)};
}

Values in_result_type(const Site& s, const Value& int64s) {
  return {s.node.output()->dtype() == DType::INT64 ? int64s : s.w.cast(int64s, DType::INT32)};
}

}  // namespace

Mappings movement_mappings() {
  using enum fb::BuiltinOperator;
  return {
      {DYNAMIC_UPDATE_SLICE, update_slice},
      {GATHER, gather},
      {MIRROR_PAD, pad},
      {PACK, pack},
      {PAD, pad},
      {PADV2, pad},
      {RESHAPE, reshape},
      {REVERSE_V2, [](const Site& s) -> Values { return {reversed(s.w, s.in(), s.axes())}; }},
      {SCATTER_ND, scatter},
      {SLICE, slice},
      {SQUEEZE, squeeze},
      {STRIDED_SLICE, strided_slice},
      {TRANSPOSE, transpose},
      {UNPACK, unpack},
      {BROADCAST_TO,
       [](const Site& s) -> Values {
         return {s.w.op("Expand", {s.in(), s.int64s(In::shape)})};
       }},
      {CONCATENATION,
       [](const Site& s) -> Values { return {s.w.concatenate(s.all_inputs(), s.options()[opt::axis])}; }},
      {EXPAND_DIMS, [](const Site& s) -> Values { return {s.w.unsqueeze(s.in(), s.constants(In::axes))}; }},
      {FILL,
       [](const Site& s) -> Values {
         return {s.w.op("Expand", {s.in(In::data), s.int64s(In::shape)})};
       }},
      {GATHER_ND,
       [](const Site& s) -> Values {
         return {s.w.op("GatherND", {s.in(), s.int64s(In::indices)})};
       }},
      {RANGE,
       [](const Site& s) -> Values {
         return {s.w.op("Range", {s.w.reshape(s.in(In::begin), {}), s.w.reshape(s.in(In::end), {}),
                                  s.w.reshape(s.in(In::step), {})})};
       }},
      {SHAPE, [](const Site& s) { return in_result_type(s, s.w.op("Shape", {s.w.held(s.input())})); }},
      {SPLIT, [](const Site& s) { return split_along(s, s.constants(In::axes).at(0)); }},
      {SPLIT_V, [](const Site& s) { return split_along(s, s.constants(In::axes).at(0)); }},
      {TILE,
       [](const Site& s) -> Values {
         return {s.w.op("Tile", {s.in(), s.int64s(In::multiples)})};
       }},
      {WHERE,
       [](const Site& s) -> Values {
         require(s.rank() > 0 && !s.input()->type.is_quantized(), "its input is a scalar or quantised");
         return {s.w.transpose(s.w.op("NonZero", {s.in()}), {1, 0})};
       }},
      {ZEROS_LIKE,
       [](const Site& s) -> Values {
         return {s.w.op("Expand", {s.w.scalar(0, s.dtype()), s.w.op("Shape", {s.in()})})};
       }},
  };
}

}  // namespace opfit::onnx
