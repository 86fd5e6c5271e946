// MediaPipe's operators for cropping a feature map around landmarks. A matrix maps the crop's pixels to the image's.

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "import/expansions/custom_node.hpp"

namespace opfit::importer {

using enum fb::TensorType;

namespace {

void require_version_2(const CustomNode& node) {
  require(node.version() == 2, "it has version ", node.version(), ", not 2");
}

// The first two rows, with the factors of x and y and then the offset.
Value affine_part(const Value& matrix) { return gather(slice(reshape(matrix, {4, 4}), 0, 0, 2), int32s({0, 1, 3}), 1); }

// `points` is [count, 2].
Value mapped(const Value& points, const Value& affine) {
  return slice(points, 1, 0, 1) * pick(affine, 1, 0) + slice(points, 1, 1, 2) * pick(affine, 1, 1) + pick(affine, 1, 2);
}

}  // namespace

// The crop is the box around some landmarks, turned so that the line between two others has the target's angle.
DEFINE_EXPANSION(Landmarks2TransformMatrix) {
  require_version_2(node);
  const Value points = slice(reshape(node.input(), {-1, 3}), 1, 0, 2);
  Integers subset = node.attributes().integers("subset_idxs");
  require(subset.size() >= 2 && std::ranges::min(subset) >= 0 && std::ranges::max(subset) < points.dim(0),
          "subset_idxs does not name landmarks");
  subset.resize(subset.size() / 2 * 2);  // MediaPipe reads them in pairs

  const Value line =
      pick(points, 0, node.integer("right_rotation_idx")) - pick(points, 0, node.integer("left_rotation_idx"));
  const Value length = sqrt(sum(line * line, {0}));
  const Value direction = select(greater(length, 0), line / maximum(length, FLT_MIN), floats({1, 0}, {2}));
  // The crop's x axis is that direction, turned back by the target's angle.
  const double target = node.real("target_rotation_radians");
  const auto across = [](const Value& v) { return gather(v, int32s({1, 0}), 0) * floats({-1, 1}, {2}); };
  const Value x_axis = direction * std::cos(target) - across(direction) * std::sin(target);
  const Value axes = stack({x_axis, across(x_axis)}, 1);

  const Value turned = sum(unsqueeze(gather(points, int32s(subset), 0), {2}) * axes, {1}, false);
  const Value low = reduce(Op::REDUCE_MIN, turned, {0}), high = reduce(Op::REDUCE_MAX, turned, {0});
  const Value sides = (high - low) * floats({node.real("scale_x"), node.real("scale_y")}, {2});
  const Value corner = sum(axes * ((low + high - sides) * 0.5), {1});
  const Value steps = axes * (sides / floats({node.real("output_width"), node.real("output_height")}, {2}));
  const Value rows = concat({steps, floats({0, 0}, {2, 1}), corner}, 1);
  return unsqueeze(concat({rows, floats({0, 0, 1, 0, 0, 0, 0, 1}, {2, 4})}, 0), {0});
}

// Pixels have their centres at halves, and the result is 0 outside the image.
DEFINE_EXPANSION(TransformTensorBilinear) {
  require_version_2(node);
  const Value image = node.input();
  require(image.rank() == 4 && image.dim(0) == 1, "its input is not one image");
  const Dim rows = node.integer("output_height"), columns = node.integer("output_width");
  require(rows > 0 && columns > 0, "its output is empty");
  const Value centres =
      stack({broadcast_to(iota(columns, 1, 2), {rows, columns}), broadcast_to(iota(rows, 0, 2), {rows, columns})}, 2);
  const Value places = mapped(reshape(cast(centres, FLOAT32), {-1, 2}) + 0.5, affine_part(node.input(1))) - 0.5;
  const auto width = static_cast<double>(image.dim(2)), height = static_cast<double>(image.dim(1));
  const Value last = floats({width - 1, height - 1}, {2}), inside = clamp(places, 0, last);
  const Value low = floor(inside), high = minimum(low + 1, last), share = inside - low;

  const Value pixels = reshape(image, {-1, image.dim(3)});
  const auto at = [&](const Value& x, const Value& y) {
    return gather(pixels, cast(pick(y, 1, 1), INT32) * width + cast(pick(x, 1, 0), INT32), 0);
  };
  const auto between = [&](const Value& a, const Value& b, Dim axis) {
    return a + (b - a) * slice(share, 1, axis, axis + 1);
  };
  const Value sampled = between(between(at(low, low), at(high, low), 0), between(at(low, high), at(high, high), 0), 1);
  return reshape(select(equal(sum(abs(places - inside), {1}), 0), sampled, 0), {1, rows, columns, image.dim(3)});
}

// A third coordinate stays as it is.
DEFINE_EXPANSION(TransformLandmarks) {
  require_version_2(node);
  const Dim coordinates = node.input().dim(-1);
  require(coordinates == 2 || coordinates == 3, "its landmarks have ", coordinates, " coordinates");
  const Value points = reshape(node.input(), {-1, coordinates});
  return reshape(concat({mapped(points, affine_part(node.input(1))), slice(points, 1, 2, to_end)}, 1),
                 node.input().sizes());
}

}  // namespace opfit::importer
