// The functions of math.hpp that only move elements.

#include <numeric>

#include "import/math.hpp"
#include "import/quantized.hpp"
#include "import/scope.hpp"
#include "ops/layout/slicing.hpp"
#include "transforms/lower/types/value_range.hpp"

namespace opfit::importer {
namespace {

bool all_fixed(const Sizes& sizes) { return std::ranges::all_of(sizes, &Size::is_fixed); }

Shape open_shape_of(const Sizes& sizes) {
  Shape shape;
  for (const Size& size : sizes) shape.push_back(size.is_fixed() ? size.stand_in : dynamic_dim);
  return shape;
}

// What a size of -1 stands for. It is fixed if the dynamic sizes on both sides are the same ones.
Size remaining_size(Sizes all, Sizes others) {
  std::erase_if(others, [&](const Size& size) {
    const auto same = std::ranges::find(all, size.name, &Size::name);
    const bool cancels = !size.is_fixed() && same != all.end();
    if (cancels) all.erase(same);
    return cancels || size.is(-1);
  });
  return product(all) / product(others);
}

// Counted from the start, in rising order.
Integers sorted_axes(Integers axes, int rank) {
  for (int64_t& axis : axes) axis = Shape(rank).axis(axis);
  std::ranges::sort(axes);
  require(std::ranges::adjacent_find(axes) == axes.end(), "an axis is listed twice");
  return axes;
}

Size within_int32(const Size& bound) {
  return bound.is_fixed() ? std::clamp<Dim>(bound.stand_in, -to_end, to_end) : bound;
}

Integers stand_ins(const Sizes& sizes) {
  Integers values;
  for (const Size& size : sizes) values.push_back(size.stand_in);
  return values;
}

}  // namespace

Integers axes_between(int first, int last) {
  Integers axes(std::max(last - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Value reshape(const Value& x, Sizes sizes) {
  const auto deduced = std::ranges::find_if(sizes, [](const Size& size) { return size.is(-1); });
  if (deduced != sizes.end() && !all_fixed(sizes)) *deduced = remaining_size(x.sizes(), sizes);
  const Shape open = open_shape_of(sizes);
  if (!is_deducible(open)) {
    require(std::ranges::count(stand_ins(sizes), -1) == 0, "more than one size is -1");
    return make_sized(Op::RESHAPE, {x, to_value(sizes)}, {}, sizes);
  }
  if (open == open_shape(x.tensor())) return x;
  if (Value weights = all_fixed(sizes) ? reshaped_weights(x, open) : Value()) return weights;
  Value y = make(Op::RESHAPE, {x, int32s(open)}, {{opt::new_shape, Integers(open)}});
  for (int axis = 0; axis < y.rank(); ++axis)
    if (y.is_dynamic(axis) && !sizes[axis].is_fixed() && sizes[axis].stand_in == y.tensor()->shape()[axis])
      y.tensor()->dim_names[axis] = sizes[axis].name;
  return y;
}

Value unsqueeze(Value x, Integers axes) {
  Shape open = open_shape(x.tensor());
  const int rank = x.rank() + static_cast<int>(axes.size());
  require_rank_within_limit(rank);
  for (const int64_t axis : sorted_axes(std::move(axes), rank)) {
    open = open.with_inserted(static_cast<int>(axis), 1);
    if (!is_deducible(open)) x = make(Op::EXPAND_DIMS, {x, scalar(static_cast<double>(axis), DType::INT32)});
  }
  return is_deducible(open) ? reshape(x, sizes_of(open)) : x;
}

Value squeeze(const Value& x, Integers axes) {
  axes = sorted_axes(std::move(axes), x.rank());
  Shape open = open_shape(x.tensor());
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    if (x.tensor()->shape()[*axis] != 1) {
      const std::string cause = cat("axis ", *axis, " of ", open_shape(x.tensor()), " does not have length 1");
      if (x.is_dynamic(*axis)) fail(cause);
      throw ShapeMismatch(cause);
    }
    open = open.without(static_cast<int>(*axis));
  }
  return axes.empty()         ? x
         : is_deducible(open) ? reshape(x, sizes_of(open))
                              : make(Op::SQUEEZE, {x}, {{opt::squeeze_dims, axes}});
}

Value widen(const Value& x, int rank) { return unsqueeze(x, axes_between(0, rank - x.rank())); }

Value transpose(const Value& x, const Integers& permutation) {
  Integers order;
  for (const int64_t axis : permutation) order.push_back(x.axis(axis));
  if (order == axes_between(0, x.rank())) return x;
  if (Value weights = transposed_weights(x, order)) return weights;
  return make(Op::TRANSPOSE, {x, int32s(order)});
}

Value move_axis(const Value& x, int64_t from, int64_t to) {
  return transpose(x, Shape(axes_between(0, x.rank())).without(x.axis(from)).with_inserted(x.axis(to), x.axis(from)));
}

// As in ONNX's Expand, a size of 1 leaves the axis as it is.
Value broadcast_to(const Value& x, const Sizes& sizes) {
  const Value wide = widen(x, std::max(x.rank(), static_cast<int>(sizes.size())));
  Sizes result = wide.sizes();
  bool grows = false;
  for (size_t i = 0; i < sizes.size(); ++i) {
    Size& own = result[result.size() - sizes.size() + i];
    const Size& wanted = sizes[i];
    if (wanted.is(1) ||
        (own.is_fixed() ? !own.is(1) && (!wanted.is_fixed() || wanted.is(own.stand_in)) : own.name == wanted.name))
      continue;
    grows = true;
    own = own.is_fixed() || wanted.is_fixed()
              ? wanted
              : select(equal(own.at_run_time, 1), wanted.at_run_time, own.at_run_time).as_sizes().front();
  }
  return grows ? make_sized(Op::BROADCAST_TO, {wide, to_value(result)}, {}, result) : wide;
}

Value concat(Values parts, int64_t axis) {
  require(!parts.empty(), "it has no inputs");
  Value first = parts.front();
  // Exporters join an empty vector to a tensor of any rank.
  std::erase_if(parts, [&](const Value& part) { return part.is_empty() && (part.rank() == 1 || part.dim(axis) == 0); });
  if (parts.size() < 2) return parts.empty() ? first : parts.front();
  return make(Op::CONCATENATION, parts, {{opt::axis, parts.front().axis(axis)}});
}

Value stack(Values parts, int64_t axis) {
  for (Value& part : parts) part = unsqueeze(part, {axis});
  return concat(std::move(parts), axis);
}

Values split(const Value& x, int64_t axis, const Integers& lengths) {
  const auto is_even = [&](Dim length) { return length == lengths.front() && length > 0; };
  const bool adds_up =
      x.is_dynamic(axis) || std::accumulate(lengths.begin(), lengths.end(), Dim{0}, checked_add) == x.dim(axis);
  require(adds_up && !lengths.empty() && std::ranges::min(lengths) >= 0, "parts of ", Shape(lengths),
          " do not add up to axis ", axis, " of ", open_shape(x.tensor()));
  if (!x.is_dynamic(axis) && std::ranges::all_of(lengths, is_even)) return split_evenly(x, axis, std::ssize(lengths));
  Values parts;
  for (Dim begin = 0; const Dim length : lengths) {
    Sizes sizes = x.sizes();
    sizes[x.axis(axis)] = length;
    parts.push_back(reshape(slice(x, axis, begin, begin + length), sizes));
    begin += length;
  }
  return parts;
}

Values split_evenly(const Value& x, int64_t axis, Dim count) {
  if (count == 1) return {x};
  require(count > 0 && count <= UINT16_MAX, "it makes ", count, " parts");
  if (x.dtype() == DType::BOOL) {  // LiteRT has no such kernel
    Values parts = split_evenly(cast(x, DType::INT32), axis, count);
    for (Value& part : parts) part = cast(part, DType::BOOL);
    return parts;
  }
  return make_all(Op::SPLIT, {scalar(x.axis(axis), DType::INT32), x}, {{opt::num_splits, count}},
                  std::vector<Result>(count));
}

Value reverse(const Value& x, int64_t axis) {
  return !x.is_dynamic(axis) && x.dim(axis) < 2 ? x : make(Op::REVERSE_V2, {x, int32s({x.axis(axis)})});
}

Value slice(const Value& x, const std::vector<Range>& ranges) {
  Sizes begins(x.rank(), 0), ends(x.rank(), to_end);
  Integers steps(x.rank(), 1);
  for (const Range& range : ranges) {
    const int axis = x.axis(range.axis);
    begins[axis] = within_int32(range.begin);
    ends[axis] = within_int32(range.end);
    steps[axis] = std::clamp<Dim>(range.step, -to_end, to_end);
  }
  // XNNPACK takes an end of 0 for the end of the axis.
  for (int axis = 0; axis < x.rank(); ++axis)
    if (x.is_dynamic(axis) && ends[axis].is(0) && steps[axis] > 0) {
      std::vector<Range> others = ranges;
      std::erase_if(others, [&](const Range& range) { return x.axis(range.axis) == axis; });
      Sizes sizes = slice(x, others).sizes();
      sizes[axis] = 0;
      return full(sizes, scalar(0, x.dtype()));
    }
  const ops::Slicing found = ops::resolve_strided_slice(x.tensor()->shape(), stand_ins(begins), stand_ins(ends), steps,
                                                        Options("StridedSliceOptions", {}));

  // Where the axis and its bounds are fixed, the bounds are worked out now.
  Integers firsts, counts;
  int64_t unbounded = 0;
  bool is_box = true, is_whole = true;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const auto [first, count, step] = found.ranges[axis];
    const bool is_fixed = !x.is_dynamic(axis) && begins[axis].is_fixed() && ends[axis].is_fixed();
    const bool takes_all =
        is_fixed ? count == x.dim(axis) && step == 1 : begins[axis].is(0) && ends[axis].is(to_end) && steps[axis] == 1;
    is_whole = is_whole && takes_all;
    is_box = is_box && (takes_all || (is_fixed && step == 1));
    firsts.push_back(first);
    counts.push_back(is_fixed ? count : -1);
    if (is_fixed)
      std::tie(begins[axis], ends[axis], steps[axis]) =
          std::tuple(first, count == 0 ? first : first + (count - 1) * step + (step > 0 ? 1 : -1), step);
    if (is_fixed ? ends[axis].is(-1) : ends[axis].is(steps[axis] > 0 ? to_end : -to_end)) {
      require(axis < 31, "it has too many axes");
      unbounded |= int64_t{1} << axis;
      ends[axis] = 0;
    }
  }
  if (is_whole) return x;
  if (is_box) return make(Op::SLICE, {x, int32s(firsts), int32s(counts)});
  const Values inputs{x, to_value(begins), to_value(ends), int32s(steps)};
  if (all_fixed(begins) && all_fixed(ends)) return make(Op::STRIDED_SLICE, inputs, {{opt::end_mask, unbounded}});
  Sizes sizes = x.sizes();
  for (const Range& range : ranges) {
    const int axis = x.axis(range.axis);
    sizes[axis] = counts[axis] >= 0 ? counts[axis] : Size(found.shape[axis], new_dim_name(), {});
  }
  return make_sized(Op::STRIDED_SLICE, inputs, {{opt::end_mask, unbounded}}, sizes);
}

Value pick(const Value& x, int64_t axis, Dim index) {
  if (x.is_dynamic(axis))
    return gather(x, from_start(scalar(static_cast<double>(index), DType::INT32), x.size(axis)), axis);
  require(index >= -x.dim(axis) && index < x.dim(axis), "index ", index, " is outside an axis of length ", x.dim(axis));
  return squeeze(slice(x, axis, index, index == -1 ? to_end : index + 1), {axis});
}

Value gather(const Value& x, const Value& indices, int64_t axis) {
  if (indices.rank() == 0 && indices.is_constant() && !x.is_dynamic(axis)) return pick(x, axis, indices.integer());
  return make(Op::GATHER, {x, indices}, {{opt::axis, x.axis(axis)}});
}

Value from_start(const Value& indices, const Size& length) {
  require(is_integer(indices.dtype()), "the indices are ", indices.dtype());
  const transforms::ValueRange range = transforms::range_of(indices.tensor());
  const Value narrow = cast(indices, DType::INT32);
  return range.min >= 0 ? narrow : select(less(narrow, 0), narrow + reshape(to_value({length}), {}), narrow);
}

Value true_positions(const Value& mask) {
  if (!mask.is_constant()) return make(Op::WHERE, {mask}, {}, Result(DType::INT64).shaped({dynamic_dim, mask.rank()}));
  const Shape shape = mask.shape(), strides = shape.strides();
  const Integers values = mask.integers();
  Integers places;
  for (Dim i = 0; i < std::ssize(values); ++i)
    for (int axis = 0; values[i] != 0 && axis < shape.rank(); ++axis) places.push_back(i / strides[axis] % shape[axis]);
  return constant(Array::of({std::ssize(values) - std::ranges::count(values, 0), shape.rank()}, places));
}

Value pad(Value x, const Integers& before, const Integers& after, const Value& value) {
  std::vector<Range> kept;
  Integers amounts;
  for (int axis = 0; axis < x.rank(); ++axis) {
    require(before[axis] > -to_end && after[axis] > -to_end, "it crops more than there is");
    kept.push_back({axis, std::max<Dim>(-before[axis], 0), after[axis] < 0 ? after[axis] : to_end});
    amounts.insert(amounts.end(), {std::max<Dim>(before[axis], 0), std::max<Dim>(after[axis], 0)});
  }
  const bool has_zeros = !value || (value.is_constant() && value.real() == 0);
  if (std::ranges::count(amounts, 0) < std::ssize(amounts)) {
    const Value paddings = int32s(amounts, {x.rank(), 2});
    x = has_zeros ? make(Op::PAD, {x, paddings}) : make(Op::PADV2, {x, paddings, reshape(value, {})});
  }
  return slice(x, kept);
}

}  // namespace opfit::importer
