#include "transforms/builders/maxima.hpp"

#include <algorithm>
#include <limits>

#include "rewrite/builder.hpp"
#include "transforms/builders/floats.hpp"
#include "transforms/builders/matrices.hpp"
#include "transforms/builders/windows.hpp"

namespace opfit::transforms {
namespace {

constexpr Dim longest_window_side = 256;

// Rearranges [outer, input, 1, inner] to [outer, windows, size, inner]. Padding repeats the edge, so it never exceeds a
// window's maximum. The axis is cut into stride-sized pieces; each window is a run of adjacent pieces.
Tensor* unfold_windows(Builder& b, Tensor* x, const ops::WindowAxis& axis) {
  const Dim stride = axis.output == 1 ? axis.size : axis.stride;
  const Dim pieces = axis.output - 1 + ceil_div(axis.size, stride);
  const Dim length = pieces * stride - axis.pad_before;
  Tensors parts;
  if (axis.pad_before > 0) parts.assign(axis.pad_before, b.slice(x, 1, 0, 1));
  parts.push_back(b.slice(x, 1, 0, std::min(length, axis.input)));
  if (length > axis.input) parts.insert(parts.end(), length - axis.input, b.slice(x, 1, axis.input - 1, 1));
  Tensor* cut = b.reshape(b.concatenate(parts, 1), {x->shape()[0], pieces, stride, x->shape()[3]});

  Tensors views;
  for (Dim done = 0; done < axis.size; done += stride)
    views.push_back(b.slice(b.slice(cut, 1, done / stride, axis.output), 2, 0, std::min(stride, axis.size - done)));
  return b.concatenate(views, 2);
}

// One axis's contribution to the scores. `counts` and `steps` have three entries: images, the cells of all windows, and
// channels.
std::vector<float> axis_scores(const Builder& b, const ops::WindowAxis& axis, bool within_window, const Shape& counts,
                               const Shape& steps) {
  require(counts.elements() <= largest_new_constant, "a table of ", counts, " scores is too large");
  std::vector<float> scores;
  for (Dim outer = 0; outer < counts[0]; ++outer)
    for (Dim cell = 0; cell < counts[1]; ++cell)
      for (Dim inner = 0; inner < counts[2]; ++inner) {
        const Dim at = axis.start(cell / axis.size) + cell % axis.size;
        const Dim number = outer * steps[0] + (within_window ? cell % axis.size : at) * steps[1] + inner * steps[2];
        const bool is_padding = at < 0 || at >= axis.input;
        require(is_padding || number < max_scored_cells(b), "its indices are too large for ", b.float_format().dtype);
        scores.push_back(is_padding ? -1 : static_cast<float>(-number) * score_step(b));
      }
  return scores;
}

}  // namespace

Tensor* penalty_by_floor(Builder& b, Tensor* x, Tensor* maxima) {
  const auto finite = [&](Tensor* values) {
    if (values->type.is_quantized()) return as_float(b, values);
    if (b.float_format().is_narrow()) return values;  // its limit would clamp finite float32 values
    constexpr float largest = std::numeric_limits<float>::max();
    return b.make(Op::MAXIMUM, {b.make(Op::MINIMUM, {values, b.scalar(largest)}), b.scalar(-largest)});
  };
  return b.make(Op::FLOOR, {b.make(Op::SUB, {finite(x), finite(maxima)})});
}

Tensor* penalty_by_sign(Builder& b, Tensor* x, Tensor* maxima) {
  require(x->dtype() == DType::FLOAT32, "the input is ", x->dtype(), ", expected float32");
  return b.make(Op::SIGN, {b.make(Op::SUB, {x, maxima})});
}

Tensor* penalty_by_scaling(Builder& b, Tensor* x, Tensor* maxima) {
  require(x->dtype() == DType::FLOAT32, "the input is ", x->dtype(), ", expected float32");
  require(!b.float_format().is_narrow(), "it needs the range of float32");
  constexpr float gain = 0x1p100F;  // applied twice, it lifts the smallest subnormal above 1
  Tensor* gap = b.add(b.mul(x, b.scalar(-1)), maxima);
  return b.mul(b.make(Op::RELU6, {b.mul(gap, b.scalar(gain))}), b.scalar(-gain));
}

void require_comparable(const Tensor* x) {
  if (!x->is_static()) throw DynamicShapeError(cat("the input ", open_shape(x), " is dynamic"));
  require(x->shape().elements() > 0, "the input is empty");
  if (x->dtype() == DType::FLOAT32) return;
  require(x->dtype() == DType::INT8 || x->dtype() == DType::UINT8, "the input is ", x->dtype(),
          ", expected float32, int8 or uint8");
  const float scale = x->quant().scale();
  require(!x->quant().is_per_channel() && scale > 0x1p-100F && scale < 0x1p100F, "the input has ", x->quant(),
          ", expected one scale between 2^-100 and 2^100");
}

Tensor* tile_maxima(Builder& b, Tensor* image, Dim height, Dim width) {
  if (height == 1 && width == 1) return image;
  return b.make(Op::MAX_POOL_2D, {image},
                {{opt::padding, Padding::VALID},
                 {opt::filter_height, height},
                 {opt::filter_width, width},
                 {opt::stride_h, height},
                 {opt::stride_w, width}});
}

Tensor* indices_from_scores(Builder& b, Tensor* best) { return b.mul(best, b.scalar(-1 / score_step(b))); }

TiledWindows::TiledWindows(Builder& b, Tensor* image, const ops::Window& window)
    : b_(b), window_(window), batch_(image->shape()[0]), channels_(image->shape()[3]) {
  const auto& [rows, columns] = window;
  require(rows.output > 0 && columns.output > 0, "its outputs are empty");
  require(std::max({rows.size, rows.stride, columns.size, columns.stride}) <= longest_window_side,
          "its window or stride is longer than ", longest_window_side);
  const Shape strips{batch_ * rows.output, rows.size, columns.output, columns.size * channels_};
  require(strips.elements() <= INT32_MAX, "its windows hold ", strips.elements(), " cells, more than one tensor can");
  Tensor* x = unfold_windows(b, b.reshape(image, {batch_, rows.input, 1, columns.input * channels_}), rows);
  x = unfold_windows(b, b.reshape(x, {strips[0] * strips[1], columns.input, 1, channels_}), columns);
  cells_ = b.reshape(x, strips);
}

Tensor* TiledWindows::maxima(Tensor* strips) const {
  const auto& [rows, columns] = window_;
  const Shape image{batch_, rows.output * rows.size, columns.output * columns.size, channels_};
  return tile_maxima(b_, b_.reshape(strips, image), rows.size, columns.size);
}

Tensor* TiledWindows::spread(Tensor* pooled) const {
  const auto& [rows, columns] = window_;
  return b_.concatenate(Tensors(columns.size, b_.reshape(pooled, {batch_ * rows.output, 1, columns.output, channels_})),
                        3);
}

Tensor* TiledWindows::scores(Tensor* pooled, MaxPenalty penalty, const CellNumbering& numbering) const {
  const auto& [rows, columns] = window_;
  const auto& [per_image, per_row, per_column, per_channel, within_window] = numbering;
  const Shape& strips = cells_->shape();
  Tensor* of_row =
      b_.floats(axis_scores(b_, rows, within_window, {batch_, rows.output * rows.size, 1}, {per_image, per_row, 0}),
                {strips[0], strips[1], 1, 1});
  Tensor* of_column = b_.floats(axis_scores(b_, columns, within_window, {1, columns.output * columns.size, channels_},
                                            {0, per_column, per_channel}),
                                {1, 1, strips[2], strips[3]});
  return b_.add(b_.add(penalty(b_, cells_, spread(pooled)), of_row), of_column);
}

ops::Window comparable_windows(const Node& pooling) {
  require_sized_image(pooling.input());
  require_comparable(pooling.input());
  return ops::Window::of_pool(pooling.input()->shape(), pooling.options);
}

}  // namespace opfit::transforms
