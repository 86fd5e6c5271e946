#include "import/operators/patches.hpp"

#include <cmath>

#include "import/operators/interpolation.hpp"

namespace opfit::importer {
namespace {

using enum fb::TensorType;

Sizes spatial_sizes(const Value& x) {
  const Sizes sizes = x.sizes();
  return {sizes.begin() + 2, sizes.end()};
}

// Along one axis, for each element of a tensor of these sizes in order.
Value unraveled(const Sizes& sizes, int axis) {
  const Value stride = as_index(product({sizes.begin() + axis + 1, sizes.end()}));
  return floor_mod(iota(product(sizes)) / stride, as_index(sizes[axis]));
}

Value raveled(const Values& coordinates, const Sizes& sizes) {
  Value position = coordinates.front();
  for (size_t i = 1; i < sizes.size(); ++i) position = position * as_index(sizes[i]) + coordinates[i];
  return position;
}

}  // namespace

Values patch_coordinates(const Windows& windows, const Sizes& places) {
  Sizes kernel;
  for (const Window& window : windows) kernel.emplace_back(window.size);
  Values coordinates;
  for (int axis = 0; const Window& window : windows) {
    const Value first = unraveled(places, axis) * as_index(window.stride) - as_index(window.before);
    coordinates.push_back(unsqueeze(first, {1}) + unraveled(kernel, axis++) * as_index(window.dilation));
  }
  return coordinates;
}

Value positions_of_maxima(const Value& x, const Value& pooled, const Windows& windows, bool is_column_major) {
  Sizes sizes = spatial_sizes(x);
  Values coordinates = patch_coordinates(windows, spatial_sizes(pooled));
  Value is_inside;
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (windows[i].is_same && windows[i].stride > 1) x.dim(static_cast<int64_t>(i) + 2);
    const Value inside = clamp(coordinates[i], 0, as_index(sizes[i] - 1)), own = equal(inside, coordinates[i]);
    is_inside = is_inside ? both(is_inside, own) : own;
    coordinates[i] = inside;
  }
  const Size planes = x.size(0) * x.size(1), area = product(sizes);
  Value cells = raveled(coordinates, sizes);
  const Value patches = gather(reshape(cast(x, FLOAT32), {planes, area}), cells, 1);
  const Value best = arg_max(select(is_inside, patches, -INFINITY), -1);
  if (is_column_major) cells = raveled({coordinates.rbegin(), coordinates.rend()}, {sizes.rbegin(), sizes.rend()});
  const Value in_plane = gather(reshape(cells, {-1}), best + iota(cells.size(0)) * as_index(cells.size(1)), 0);
  return cast(reshape(in_plane + iota(planes, 0, 2) * as_index(area), pooled.sizes()), INT64);
}

DEFINE_IMPORT(MaxUnpool) {
  const Value x = node.input(), stated = node.optional_input(2);
  const Windows windows = stated_windows(node, node.integers("kernel_shape"));
  require(std::ssize(windows) == x.rank() - 2, "its kernel does not suit an input of rank ", x.rank());
  Sizes sizes = x.sizes();
  for (size_t axis = 2; const Window& window : windows) {
    sizes[axis] = (sizes[axis] - 1) * window.stride + (window.size - window.before - window.after);
    ++axis;
  }
  if (stated) sizes = stated.as_sizes();
  // The last value for a position wins. Positions without one take the zero in front.
  const Value values = reshape(x, {-1}), positions = reshape(cast(node.input(1), INT32), {-1});
  const Size count = product(sizes);
  const Value last =
      make_sized(Op::UNSORTED_SEGMENT_MAX, {iota(values.size(0)) + 1, positions, as_index(count)}, {}, {count});
  return reshape(gather(pad(values, {1}, {0}), maximum(last, 0), 0), sizes);
}

// The patches are added up in the padded image.
DEFINE_IMPORT(Col2Im) {
  const Value x = node.input();
  const Sizes image = node.input(1).as_sizes();
  const Integers kernel = node.input(2).integers();
  Windows windows = stated_windows(node, kernel);
  const Dim cells = Shape(kernel).elements();
  require(x.rank() == 3 && !image.empty() && image.size() == kernel.size() && x.dim(1) % cells == 0, "blocks of ",
          Shape(kernel), " do not suit its input");
  Sizes padded, places;
  std::vector<Range> kept;
  for (int axis = 0; Window & window : windows) {
    require(window.before >= 0 && window.after >= 0, "its pads are negative");
    padded.push_back(image[axis] + (window.before + window.after));
    places.push_back((padded.back() - window.extent()) / window.stride + 1);
    kept.push_back({2 + axis++, std::exchange(window.before, 0), window.after > 0 ? -window.after : to_end});
  }
  const Size planes = x.size(0) * (x.dim(1) / cells), area = product(padded);
  const Value positions = reshape(raveled(patch_coordinates(windows, places), padded), {-1, 1});
  const Value columns = reshape(transpose(reshape(x, {planes, cells, product(places)}), {2, 1, 0}), {-1, planes});
  const Value sums = make_sized(Op::SCATTER_ND, {positions, columns, to_value({area, planes})}, {}, {area, planes});
  padded.insert(padded.begin(), {x.size(0), x.dim(1) / cells});
  return slice(reshape(transpose(sums, {1, 0}), padded), kept);
}

}  // namespace opfit::importer
