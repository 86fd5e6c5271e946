#include "ops/layout/slicing.hpp"

#include <algorithm>
#include <bit>
#include <optional>

#include "base/error.hpp"

namespace opfit::ops {
namespace {

AxisRange normal_range(Dim begin, Dim count, Dim step) { return {count == 0 ? 0 : begin, count, count < 2 ? 1 : step}; }

// One entry of a STRIDED_SLICE's operands. A masked bound is absent.
struct SliceEntry {
  std::optional<Dim> begin;
  std::optional<Dim> end;
  Dim step;
};

// As in Python: negative indices count from the end, and those beyond the axis stop just outside it.
Dim slice_bound(Dim index, Dim length, Dim step) {
  const Dim counted = index < 0 ? index + length : index;
  return step > 0 ? std::clamp<Dim>(counted, 0, length) : std::clamp<Dim>(counted, -1, length - 1);
}

AxisRange shrunk_range(const SliceEntry& entry, Dim length) {
  const Dim given = entry.begin.value_or(entry.step > 0 ? 0 : -1);
  const Dim index = slice_bound(given, length, 1);
  require(index < length, "index ", given, " is outside an axis of length ", length);
  return {index, 1, 1};
}

// With `offset`, the end is a distance from the beginning. The distance alone gives the count, so the end cannot be
// clamped.
AxisRange stepped_range(const SliceEntry& entry, Dim length, bool offset) {
  const Dim step = entry.step;
  const Dim begin = slice_bound(entry.begin.value_or(step > 0 ? 0 : -1), length, step);
  Dim distance = (step > 0 ? length : -1) - begin;
  if (entry.end) distance = offset ? *entry.end : slice_bound(*entry.end, length, step) - begin;
  const Dim direction = step > 0 ? 1 : -1;
  if (distance == 0 || (distance > 0) != (step > 0)) return normal_range(0, 0, 1);
  const Dim count = checked_add((distance - direction) / step, 1);
  const Dim last = checked_add(begin, (count - 1) * step);
  require(last >= 0 && last < length, "an offset of ", distance, " from ", begin, " is outside an axis of length ",
          length);
  return normal_range(begin, count, step);
}

Extent extent_of(const SliceEntry& entry, bool offset) {
  if (offset && entry.end) return Extent::fixed;
  const bool is_whole = entry.begin.value_or(0) == 0 && entry.end.value_or(INT32_MAX) >= INT32_MAX && entry.step == 1;
  return is_whole ? Extent::whole : Extent::clamped;
}

}  // namespace

Slicing resolve_strided_slice(const Shape& input, std::span<const int64_t> begin, std::span<const int64_t> end,
                              std::span<const int64_t> strides, const Options& options) {
  const size_t entries = begin.size();
  require(end.size() == entries && strides.size() == entries, "begin, end and strides have ", entries, ", ", end.size(),
          " and ", strides.size(), " entries");
  require(entries < 32, "it has ", entries, " entries, more than its masks can describe");
  const auto mask = [&](opt::Field<int64_t> name) {
    return static_cast<uint32_t>(options[name]) & ((uint32_t{1} << entries) - 1);
  };
  const uint32_t ellipsis = mask(opt::ellipsis_mask);
  const uint32_t new_axes = mask(opt::new_axis_mask) & ~ellipsis;
  const int named_axes = static_cast<int>(entries) - std::popcount(ellipsis | new_axes);
  require(std::popcount(ellipsis) <= 1, "it has more than one ellipsis");
  require(named_axes <= input.rank(), "it slices ", named_axes, " axes of ", input);

  Slicing slicing;
  const auto next_length = [&] { return input[slicing.ranges.size()]; };
  const auto keep = [&](const AxisRange& range, Extent extent = Extent::whole) {
    slicing.sources.push_back(static_cast<int>(slicing.ranges.size()));
    slicing.extents.push_back(extent);
    slicing.ranges.push_back(range);
    slicing.shape.push_back(range.count);
  };
  for (size_t i = 0; i < entries; ++i) {
    const uint32_t bit = uint32_t{1} << i;
    if ((ellipsis & bit) != 0) {
      for (int axis = named_axes; axis < input.rank(); ++axis) keep({0, next_length(), 1});
    } else if ((new_axes & bit) != 0) {
      slicing.shape.push_back(1);
      slicing.sources.push_back(-1);
    } else {
      require(strides[i] != 0, "stride ", i, " is zero");
      SliceEntry entry{begin[i], end[i], strides[i]};
      if ((mask(opt::begin_mask) & bit) != 0) entry.begin.reset();
      if ((mask(opt::end_mask) & bit) != 0) entry.end.reset();
      if ((mask(opt::shrink_axis_mask) & bit) != 0) {
        slicing.extents.push_back(Extent::fixed);
        slicing.ranges.push_back(shrunk_range(entry, next_length()));
      } else {
        keep(stepped_range(entry, next_length(), options[opt::offset]), extent_of(entry, options[opt::offset]));
      }
    }
  }
  while (slicing.ranges.size() < input.size()) keep({0, next_length(), 1});
  return slicing;
}

Slicing resolve_slice(const Shape& input, std::span<const int64_t> begin, std::span<const int64_t> sizes) {
  require(begin.size() == input.size() && sizes.size() == input.size(), "begin and size have ", begin.size(), " and ",
          sizes.size(), " entries, but the input has shape ", input);
  Slicing slicing;
  for (int axis = 0; axis < input.rank(); ++axis) {
    const Dim first = begin[axis];
    const Dim length = input[axis];
    require(first >= 0 && first <= length && sizes[axis] >= -1 && sizes[axis] <= length - first, "begin ", first,
            " and size ", sizes[axis], " do not fit axis ", axis, " of ", input);
    slicing.shape.push_back(sizes[axis] == -1 ? length - first : sizes[axis]);
    slicing.ranges.push_back(normal_range(first, slicing.shape.back(), 1));
    slicing.extents.push_back(sizes[axis] != -1 ? Extent::fixed : first == 0 ? Extent::whole : Extent::clamped);
    slicing.sources.push_back(axis);
  }
  return slicing;
}

}  // namespace opfit::ops
