#include "ops/custom/resampling.hpp"

#include <numeric>

#include "transforms/builders/floats.hpp"
#include "transforms/builders/matrices.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/builders/windows.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

Shape resampled_size(const Node& node) {
  require_sized_image(node.input());
  Shape size(constant_integers(node.input(In::size), "the sizes"));
  require(size.rank() == 2 && std::ranges::min(size) > 0 && std::ranges::max(size) <= Dim{1} << 20, "the size is ",
          size);
  return size;
}

// Where the crops sample one axis of the image. Each tensor is [crops, rows, 1, 1] or [crops, 1, columns, 1].
struct CropAxis {
  Tensor* is_inside;
  Tensor* lower;  // with `nearest`, the only position
  Tensor* upper;
  Tensor* fraction;
};

// The steps are in TensorFlow's order, because a position that rounds past the edge gets the extrapolation value.
CropAxis crop_axis(Builder& b, const Node& node, int axis, Dim count) {
  const auto last = static_cast<float>(node.input()->shape()[axis] - 1);
  require(std::max(node.input()->shape()[axis], count) <= b.float_format().max_integer, "a side is too long for exact ",
          b.float_format().dtype, " positions");
  Tensor* boxes = b.reshape(node.input(In::boxes), {open_shape(node.input(In::boxes))[0], 1, 1, 4});
  Tensor* from = b.slice(boxes, 3, axis - 1, 1);
  Tensor* to = b.slice(boxes, 3, axis + 1, 1);
  Tensor* position = times(b, b.add(from, to), last / 2);
  if (count > 1) {
    std::vector<float> numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0.F);
    Tensor* span = times(b, b.make(Op::SUB, {to, from}), last);
    Tensor* step = b.make(Op::DIV, {span, b.scalar(static_cast<float>(count - 1))});
    Tensor* offsets = b.mul(step, b.floats(std::move(numbers), Shape(4, 1).with(axis, count)));
    position = b.add(times(b, from, last), offsets);
  }
  Tensor* clamped = b.make(Op::MINIMUM, {b.make(Op::MAXIMUM, {position, b.scalar(0)}), b.scalar(last)});
  Tensor* floor = b.make(Op::FLOOR, {plus(b, clamped, node.options[opt::nearest] ? 0.5 : 0)});
  return {b.make(Op::EQUAL, {position, clamped}, {}, DType::BOOL), b.cast(floor, DType::INT32),
          b.cast(b.make(Op::CEIL, {clamped}), DType::INT32), b.make(Op::SUB, {clamped, floor})};
}

}  // namespace

// ResizeBicubic(x)  ->  for each axis, the sum of four GATHERs times their weights
DEFINE_PATTERN(resize_bicubic, "Replaces ResizeBicubic with four weighted GATHERs for each axis",
               .exactness = Exactness::within_rounding, .custom_kind = "ResizeBicubic") {
  const Shape size = resampled_size(node);
  Tensor* x = b.cast(node.input(), DType::FLOAT32);
  for (const int axis : {2, 1}) {
    const std::vector<ops::CubicTaps> all = ops::cubic_taps(x->shape()[axis], size[axis - 1], node.options);
    Tensor* sum = nullptr;
    for (size_t tap = 0; tap < 4; ++tap) {
      Integers places;
      std::vector<float> weights;
      for (const ops::CubicTaps& taps : all) {
        places.push_back(taps.places.at(tap));
        weights.push_back(taps.weights.at(tap));
      }
      Tensor* pixels = b.gather(x, b.int32s(places), axis);
      Tensor* term = b.mul(pixels, b.floats(std::move(weights), Shape(4, 1).with(axis, size[axis - 1])));
      sum = sum == nullptr ? term : b.add(sum, term);
    }
    x = sum;
  }
  return b.replace(x);
}

// CropAndResize(x, boxes)  ->  GATHERs of the pixels around each sample, blended, and SELECT_V2 for those outside
DEFINE_PATTERN(crop_and_resize, "Replaces CropAndResize with GATHER and arithmetic; the boxes may be computed",
               .exactness = Exactness::within_rounding, .custom_kind = "CropAndResize") {
  const Shape size = resampled_size(node), image = node.input()->shape();
  const Dim crops = open_shape(node.input(In::boxes))[0];
  const CropAxis rows = crop_axis(b, node, 1, size[0]), columns = crop_axis(b, node, 2, size[1]);
  Tensor* pixels = b.reshape(b.cast(node.input(), DType::FLOAT32),
                             {node.input()->is_dynamic(0) ? dynamic_dim : image.elements(0, 3), image[3]});
  Tensor* first_rows = b.mul(b.reshape(node.input(In::indices), {crops, 1, 1, 1}), b.int32(image[1]));
  const auto at = [&](Tensor* row, Tensor* column) {
    Tensor* rows_before = b.add(first_rows, row);
    Tensor* places = b.add(b.mul(rows_before, b.int32(image[2])), column);
    return b.gather(pixels, b.reshape(places, {crops, size[0], size[1]}), 0);
  };
  const auto blend = [&](const CropAxis& axis, const auto& value) {
    Tensor* lower = value(axis.lower);
    if (node.options[opt::nearest]) return lower;
    return b.add(lower, b.mul(b.make(Op::SUB, {value(axis.upper), lower}), axis.fraction));
  };
  Tensor* y = blend(rows, [&](Tensor* row) { return blend(columns, [&](Tensor* column) { return at(row, column); }); });
  Tensor* is_inside = b.make(Op::LOGICAL_AND, {rows.is_inside, columns.is_inside});
  return b.replace(
      b.make(Op::SELECT_V2, {is_inside, y, b.scalar(node.options[opt::extrapolation_value])}, {}, DType::FLOAT32));
}

}  // namespace opfit::transforms
