#pragma once

#include <span>

#include "ir/options.hpp"
#include "ir/shape.hpp"

namespace opfit::ops {

// The indices begin, begin + step, ... of which there are `count`, all within the axis.
// The step is 1 if there are fewer than two, and `begin` is 0 if there are none.
struct AxisRange {
  Dim begin;
  Dim count;
  Dim step;

  bool operator==(const AxisRange&) const = default;
};

// What an axis of another length would give: all of it, the same count, or a count that follows the length.
enum class Extent : uint8_t { whole, fixed, clamped };

struct Slicing {
  std::vector<AxisRange> ranges;  // one for each axis of the input
  Shape shape;                    // of the output: the counts, without shrunk axes and with new ones
  std::vector<Extent> extents;    // by axis of the input
  std::vector<int> sources;       // by axis of the output: the input's axis, or -1 for a new one
};

// What a STRIDED_SLICE selects, with its masks, negative indices and `offset` worked out. Bad operands are an Error.
Slicing resolve_strided_slice(const Shape& input, std::span<const int64_t> begin, std::span<const int64_t> end,
                              std::span<const int64_t> strides, const Options& options);

// The same for a SLICE, where a size of -1 reaches to the end of the axis.
Slicing resolve_slice(const Shape& input, std::span<const int64_t> begin, std::span<const int64_t> sizes);

}  // namespace opfit::ops
