// Operators that read an image at coordinates that the model computes.

#include "import/operators/interpolation.hpp"
#include "import/operators/patches.hpp"

namespace opfit::importer {
namespace {

using enum fb::TensorType;

// A pixel along one axis that a point reads. Without a weight it is read as it is.
struct Tap {
  Value position;
  Value weight;
};
using Taps = std::vector<Tap>;

Value times_weight(const Value& x, const Value& weight) { return x && weight ? x * weight : x ? x : weight; }

Taps taps_around(const Value& at, std::string_view mode) {
  if (mode == "nearest") return {{make(Op::ROUND, {at}), {}}};
  const Value below = floor(at), fraction = at - below;
  if (mode.ends_with("linear")) return {{below, 1 - fraction}, {below + 1, fraction}};
  Taps taps;
  for (const double offset : {-1, 0, 1, 2})
    taps.push_back({below + offset, cubic_weight(abs(fraction - offset), -0.75)});
  return taps;
}

// The pixels outside the axis are zeros, or else repeat the nearest one inside.
Taps padded_taps(const Value& at, const Value& length, std::string_view mode, bool has_zeros) {
  Taps taps = taps_around(clamp(at, -3, length + 2), mode);
  for (auto& [position, weight] : taps) {
    const Value inside = clamp(position, 0, length - 1);
    if (has_zeros) weight = times_weight(cast(equal(position, inside), FLOAT32), weight);
    position = inside;
  }
  return taps;
}

Taps reflected_taps(const Value& at, const Value& length, std::string_view mode, bool repeats_edge) {
  const Value far_end = length * 2 - (repeats_edge ? 1 : 2), period = repeats_edge ? length * 2 : maximum(far_end, 1);
  Taps taps = taps_around(at, mode);
  for (Tap& tap : taps) {
    const Value phase = floor_mod(tap.position, period);
    tap.position = minimum(phase, far_end - phase);
  }
  return taps;
}

// The sum, or the largest, of the weighted pixels of each point. `images` is channels last, and so is the result.
Value read_taps(const Value& images, const Value& image_numbers, const std::vector<Taps>& by_axis, Op join = Op::ADD) {
  Taps corners{{image_numbers, {}}};
  for (int axis = 1; const Taps& taps : by_axis) {
    const Value length = as_index(images.size(axis++));
    Taps more;
    for (const Tap& corner : corners)
      for (const Tap& tap : taps)
        more.push_back({corner.position * length + cast(tap.position, INT32), times_weight(corner.weight, tap.weight)});
    corners = std::move(more);
  }
  const Value pixels = reshape(images, {-1, images.size(-1)});
  Value result;
  for (const auto& [row, weight] : corners) {
    const Value term = times_weight(gather(pixels, row, 0), weight ? unsqueeze(weight, {-1}) : weight);
    result = result ? make(join, {result, term}) : term;
  }
  return result;
}

void require_float_images(const Value& x) {
  require(x.dtype() == FLOAT32 && x.rank() >= 3 && x.rank() <= 5, "its input is ", x.tensor()->type,
          ", expected floats with 1 to 3 spatial axes");
}

Dim positive_attribute(const OnnxNode& node, std::string_view name) {
  const Dim value = node.integer(name, 1);
  require(value >= 1 && value <= INT32_MAX, "its ", name, " is ", value);
  return value;
}

// One axis of each region, as [regions, 1, 1].
struct RegionAxis {
  Value start;
  Value bin;      // the length that one result covers
  Value samples;  // in a bin
};

RegionAxis region_axis(const OnnxNode& node, Dim column, Dim bins) {
  const bool is_shifted = node.opset() >= 16 && node.choice("coordinate_transformation_mode",
                                                            {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const auto edge = [&](Dim i) {
    return unsqueeze(slice(node.input(1), 1, i, i + 1), {2}) * node.real("spatial_scale", 1) - (is_shifted ? 0.5 : 0);
  };
  const Value start = edge(column), length = edge(column + 2) - start;
  const Value bin = (is_shifted ? length : maximum(length, 1)) / static_cast<double>(bins);
  const Dim stated = node.integer("sampling_ratio", 0);
  require(stated >= 0 && stated <= 1024, "its sampling_ratio is ", stated);
  return {start, bin, stated > 0 ? floats({static_cast<double>(stated)}, {1, 1, 1}) : relu(make(Op::CEIL, {bin}))};
}

// A sample more than a pixel outside the image counts as zero.
Taps region_taps(const RegionAxis& axis, const Value& bin, const Value& sample, const Size& pixels) {
  const Value length = as_real(pixels);
  const Value at = axis.start + cast(bin, FLOAT32) * axis.bin + (sample + 0.5) * axis.bin / maximum(axis.samples, 1);
  Taps taps = padded_taps(clamp(at, 0, length - 1), length, "linear", false);
  for (Tap& tap : taps) tap.weight = tap.weight * cast(equal(at, clamp(at, -1, length)), FLOAT32);
  return taps;
}

}  // namespace

DEFINE_IMPORT(GridSample) {
  require_float_images(node.input());
  const Value x = channels_last(node.input()), grid = node.input(1);
  const int axes = x.rank() - 2;
  require(grid.rank() == x.rank() && (grid.is_dynamic(-1) || grid.dim(-1) == axes), "its grid does not suit its input");
  const std::string_view mode = node.choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"});
  const std::string_view padding = node.choice("padding_mode", {"zeros", "border", "reflection"});
  const bool aligns_corners = node.flag("align_corners");
  std::vector<Taps> taps;
  for (int axis = 1; axis <= axes; ++axis) {
    const Value length = as_real(x.size(axis)), shifted = pick(grid, -1, axes - axis) + 1;
    const Value at = aligns_corners ? shifted * 0.5 * (length - 1) : (shifted * length - 1) * 0.5;
    taps.push_back(padding == "reflection" ? reflected_taps(at, length, mode, !aligns_corners)
                                           : padded_taps(at, length, mode, padding == "zeros"));
  }
  return channels_first(read_taps(x, iota(x.size(0), 0, axes + 1), taps));
}

DEFINE_IMPORT(microsoft_GridSample) { return import_GridSample(node); }

DEFINE_IMPORT(AffineGrid) {
  const Value theta = node.input();
  const Sizes sizes = node.input(1).as_sizes();
  const int axes = static_cast<int>(sizes.size()) - 2;
  require((axes == 2 || axes == 3) && theta.rank() == 3 && theta.dim(1) == axes && theta.dim(2) == axes + 1,
          "its matrices do not suit its size");
  const auto column = [&](Dim i) { return unsqueeze(pick(theta, 2, i), axes_between(1, axes + 1)); };
  Value grid = column(axes);
  for (int axis = 1; axis <= axes; ++axis) {
    const Value length = as_real(sizes[axis + 1]);
    const Value centered = cast(iota(sizes[axis + 1], axis, axes + 2), FLOAT32) * 2 - (length - 1);
    const Value at = centered / (node.flag("align_corners") ? maximum(length - 1, 1) : length);
    grid = grid + at * column(axes - axis);
  }
  return grid;
}

// The points are [regions, bins, samples]. A region with fewer samples than the others repeats its last one.
DEFINE_IMPORT(RoiAlign) {
  require_float_images(node.input());
  require(node.input().rank() == 4 && node.input(1).rank() == 2 && node.input(2).rank() == 1,
          "it needs images, a matrix of regions and a vector of image numbers");
  const Value x = channels_last(node.input()), image_numbers = unsqueeze(cast(node.input(2), INT32), {1, 2});
  const Dim height = positive_attribute(node, "output_height"), width = positive_attribute(node, "output_width");
  const RegionAxis down = region_axis(node, 1, height), across = region_axis(node, 0, width);
  const Value count = down.samples * across.samples, divisor = maximum(count, 1), per_row = maximum(across.samples, 1);
  const Value most = reduce(Op::REDUCE_MAX, concat({reshape(count, {-1}), floats({1}, {1})}, 0), {0});
  const Value slot = cast(iota(cast(most, INT32).as_sizes().front(), 2, 3), FLOAT32);
  const Value sample = minimum(slot, divisor - 1), row = floor((sample + 0.5) / per_row),
              bin = iota(height * width, 1, 3);
  std::vector<Taps> taps{region_taps(down, bin / as_index(width), row, x.size(1)),
                         region_taps(across, floor_mod(bin, as_index(width)), sample - row * per_row, x.size(2))};
  const bool averages = node.choice("mode", {"avg", "max"}) == "avg";
  const Value share = averages ? cast(less(slot, count), FLOAT32) / divisor : minimum(count, 1);
  for (Tap& tap : taps.front()) tap.weight = tap.weight * share;
  const Value points = read_taps(x, image_numbers, taps, averages ? Op::ADD : Op::MAXIMUM);
  return channels_first(
      reshape(reduce(averages ? Op::SUM : Op::REDUCE_MAX, points, {2}, false), {-1, height, width, x.size(-1)}));
}

// Each group of channels is an image with offsets of its own. A convolution over the sampled patches follows.
DEFINE_IMPORT(DeformConv) {
  const Value x = node.input(), weights = node.input(1), bias = node.optional_input(3), mask = node.optional_input(4);
  require_float_images(x);
  node.ignore({"kernel_shape"});
  require(weights.rank() == x.rank() && node.input(2).rank() == x.rank(), "its inputs differ in rank");
  const Shape filter = weights.shape();
  const Windows windows = stated_windows(node, {filter.begin() + 2, filter.end()});
  const Dim groups = positive_attribute(node, "offset_group"), channels = x.dim(1), axes = std::ssize(windows);
  const Dim cells = filter.elements(2, filter.rank());
  require(channels % groups == 0 && channels == checked_mul(filter[1], positive_attribute(node, "group")),
          "its groups do not suit ", channels, " channels");
  Sizes sizes = x.sizes(), result = node.input(2).sizes();
  const Size batch = sizes[0], places = product({result.begin() + 2, result.end()});
  std::tie(sizes[0], sizes[1]) = std::pair(batch * groups, channels / groups);
  const Value offsets = transpose(reshape(node.input(2), {sizes[0], cells, axes, places}), {2, 0, 3, 1});
  const Values regular = patch_coordinates(windows, {result.begin() + 2, result.end()});
  std::vector<Taps> taps;
  for (Dim i = 0; i < axes; ++i)
    taps.push_back(padded_taps(pick(offsets, 0, i) + cast(regular[i], FLOAT32), as_real(sizes[i + 2]), "linear", true));
  if (mask)
    for (Tap& tap : taps.front()) tap.weight = tap.weight * move_axis(reshape(mask, {sizes[0], cells, places}), 1, 2);
  const Value points = read_taps(channels_last(reshape(x, sizes)), iota(sizes[0], 0, 3), taps);
  const Value patches = reshape(move_axis(reshape(points, {batch, groups, places * cells, sizes[1]}), 1, 2),
                                {batch, places, cells, channels});
  const Value y = make(Op::CONV_2D,
                       {patches, channels_last(reshape(weights, {filter[0], filter[1], 1, cells})),
                        bias ? bias : constant(full({filter[0]}, scalar(0)).array())},
                       window_settings(Windows(2), Padding::VALID));
  result.erase(result.begin() + 1);
  result.emplace_back(filter[0]);
  return channels_first(reshape(y, result));
}

}  // namespace opfit::importer
