#include "ops/axes.hpp"

namespace opfit::ops {
namespace {

AxisMap linked_axes(const Call& call, In input, Link link) {
  AxisMap map;
  for (int axis = 0; axis < call.in(input).rank(); ++axis) map.push_back({{call.node.position(input), axis, link}});
  return map;
}

}  // namespace

bool AxisSource::keeps_size() const {
  if (link != Link::window) return link != Link::resized && link != Link::upsampled;
  return window.stride == 1 && window.pad_before + window.pad_after == window.extent() - 1;
}

AxisMap AxisMap::with(int axis, Link link) const {
  AxisMap map = *this;
  for (AxisSource& source : map.at(axis)) source.link = link;
  return map;
}

AxisMap AxisMap::with(int axis, const WindowAxis& window) const {
  AxisMap map = with(axis, Link::window);
  for (AxisSource& source : map[axis]) source.window = window;
  return map;
}

AxisMap AxisMap::operator+(const AxisMap& rest) const {
  AxisMap map = *this;
  map.insert(map.end(), rest.begin(), rest.end());
  return map;
}

AxisMap same_axes(const Call& call, In input) { return linked_axes(call, input, Link::same); }

AxisMap aligned_axes(const Call& call, int rank, Link link) {
  AxisMap map(rank);
  for (size_t input = 0; input < call.inputs.size(); ++input)
    for (int axis = 0, own = call.in(input).rank(); axis < own; ++axis)
      map.at(rank - own + axis).push_back({input, axis, link});
  return map;
}

AxisMap window_axes(const Call& call, const Window& window) {
  return same_axes(call).with(1, window.rows).with(2, window.columns);
}

AxisMap output_channels(const Call& call, int axis) {
  std::vector<AxisSource> sources{{call.node.position(In::weights), axis}};
  if (const Operand* bias = call.optional_in(In::bias); bias != nullptr && bias->rank() == 1)
    sources.push_back({call.node.position(In::bias), 0});
  return {sources};
}

std::vector<AxisSource> resized_from_all(const Call& call) {
  std::vector<AxisSource> all;
  for (const std::vector<AxisSource>& sources : resized_axes(call)) all.push_back(sources.front());
  return all;
}

AxisMap where_sizes_agree(const Call& call, AxisMap map) {
  for (size_t axis = 0; axis < map.size(); ++axis)
    std::erase_if(map[axis], [&](const AxisSource& source) {
      const Operand& input = call.in(source.input);
      return input.tensor->is_dynamic(source.axis) || input.shape()[source.axis] != call.out().shape()[axis];
    });
  return map;
}

AxisMap fixed_axes(const Call& call) { return AxisMap(call.out().rank()); }

AxisMap broadcast_axes(const Call& call) { return aligned_axes(call, call.out().rank(), Link::broadcast); }

AxisMap mixed_axes(const Call& call) { return linked_axes(call, In::data, Link::mixed); }

AxisMap mixed_rows(const Call& call) { return same_axes(call).with(call.in().rank() - 1, Link::mixed); }

AxisMap mixed_along_axes(const Call& call) {
  AxisMap map = same_axes(call);
  for (const int64_t axis : call.in(In::axes).integers()) map = map.with(call.in().shape().axis(axis), Link::mixed);
  return map;
}

AxisMap resized_axes(const Call& call) { return linked_axes(call, In::data, Link::resized); }

AxisMap resized_images(const Call& call) { return resized_axes(call).with(0, Link::same); }

AxisMap resampled_images(const Call& call) { return same_axes(call).first(1) + AxisMap(2) + same_axes(call).from(3); }

AxisMap pool_axes(const Call& call) { return window_axes(call, Window::of_pool(call.in().shape(), call.options())); }

}  // namespace opfit::ops
