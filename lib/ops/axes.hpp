#pragma once

#include "ops/call.hpp"
#include "ops/window.hpp"

// How an operator's output axes come from its input axes.
namespace opfit::ops {

enum class Link : uint8_t {
  same,       // position i reads only position i, and the sizes are equal
  broadcast,  // the same, or the input's size is 1
  window,     // position i reads only its window
  upsampled,  // the output is `window.stride` times as long, and position i reads within `window.size` of i / stride
  mixed,      // a position may read any, and the sizes are equal
  resized,    // a position may read any, and the output's size follows from the input's
};

struct AxisSource {
  size_t input = 0;
  int axis = 0;
  Link link = Link::same;
  WindowAxis window;
  std::optional<size_t> only_output;  // if it does not hold for all outputs

  bool keeps_size() const;
};

// The sources of each axis of the outputs. An axis without any has a size that the options and constants fix. An input
// axis that is the source of none is read whole. A map of another rank than an output's says nothing of that output.
class AxisMap : public std::vector<std::vector<AxisSource>> {
 public:
  using vector::vector;

  AxisMap first(Dim count) const { return {begin(), begin() + count}; }
  AxisMap from(Dim axis) const { return {begin() + axis, end()}; }
  AxisMap without(int axis) const { return first(axis) + from(axis + 1); }
  AxisMap with_inserted(int axis) const { return first(axis) + AxisMap(1) + from(axis); }
  AxisMap with(int axis, Link link) const;
  AxisMap with(int axis, const WindowAxis& window) const;
  AxisMap operator+(const AxisMap& rest) const;
};

inline constexpr bool in_any_order = true;

struct Axes {
  // Called after `infer`, with the outputs' shapes set.
  AxisMap (*map)(const Call&) = nullptr;
  // It treats all axes alike, so it takes transposed inputs as well, once In::axes, opt::axis, the slice masks and
  // these inputs, which have a row for each axis, are put in the new order.
  bool takes_any_order = false;
  std::vector<In> per_axis;
};

// Parts for maps.
AxisMap same_axes(const Call& call, In input = In::data);
// Those of all inputs, lined up at the last of `rank` axes.
AxisMap aligned_axes(const Call& call, int rank, Link link = Link::same);
AxisMap window_axes(const Call& call, const Window& window);
// One axis, from this axis of the weights and from the bias.
AxisMap output_channels(const Call& call, int axis);
std::vector<AxisSource> resized_from_all(const Call& call);
// For an output shape that is a parameter: only the axes that happen to be the input's, and always will be.
AxisMap where_sizes_agree(const Call& call, AxisMap map);

// Whole maps.
AxisMap fixed_axes(const Call& call);
AxisMap broadcast_axes(const Call& call);
AxisMap mixed_axes(const Call& call);
AxisMap mixed_rows(const Call& call);        // along the last axis
AxisMap mixed_along_axes(const Call& call);  // along those in In::axes
AxisMap resized_axes(const Call& call);
AxisMap resized_images(const Call& call);    // all but the batch
AxisMap resampled_images(const Call& call);  // to a fixed height and width
AxisMap pool_axes(const Call& call);

}  // namespace opfit::ops
