#include "ops/window.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

ops::Window fixed_pool_window(const Node& node) {
  require_fixed_layout(node, node.input());
  return ops::Window::of_pool(node.input()->shape(), node.options);
}

// Which of the stride-1 windows along an axis the real stride visits.
ops::AxisRange visited_windows(const ops::WindowAxis& axis, Padding padding) {
  const auto dense = ops::WindowAxis::of(axis.input, axis.size, 1, 1, padding);
  return {dense.pad_before - axis.pad_before, axis.output, axis.stride};
}

}  // namespace

// A pooling of single cells  ->  every s-th row and column
DEFINE_PATTERN(one_cell_pool_as_slices, "Replaces a pooling that has a 1x1 window with SLICE and RESHAPE",
               .exactness = Exactness::finite_inputs, .ops = {Op::MAX_POOL_2D, Op::AVERAGE_POOL_2D}) {
  if (node.options[opt::filter_height] != 1 || node.options[opt::filter_width] != 1) return no_match();
  if (node.options.activation() != Activation::NONE) return no_match();
  const auto [rows, columns] = fixed_pool_window(node);
  Tensor* x = take_range(b, node.input(), 1, {0, rows.output, rows.stride});
  return b.replace(stored_as(b, take_range(b, x, 2, {0, columns.output, columns.stride}), node.output()));
}

// A pooling with stride s above the window  ->  the same with stride 1, and every s-th row or column of that
DEFINE_PATTERN(pool_without_gaps,
               "Replaces a pooling whose stride exceeds its window with a stride-1 pooling and slices",
               .ops = {Op::MAX_POOL_2D, Op::AVERAGE_POOL_2D, Op::L2_POOL_2D}) {
  const auto has_gaps = [&](opt::Field<int64_t> stride, opt::Field<int64_t> size) {
    return node.options[stride] > node.options[size];
  };
  if (!has_gaps(opt::stride_h, opt::filter_height) && !has_gaps(opt::stride_w, opt::filter_width)) return no_match();
  const ops::Window window = fixed_pool_window(node);
  Tensor* x = node.input();
  Settings strides;
  std::vector<std::pair<int, ops::AxisRange>> to_keep;
  for (const int axis : {1, 2}) {
    const ops::WindowAxis& along = axis == 1 ? window.rows : window.columns;
    if (along.stride <= along.size) continue;
    strides.emplace_back(axis == 1 ? opt::stride_h : opt::stride_w, 1);
    const ops::AxisRange visited = visited_windows(along, node.options[opt::padding]);
    if (along.size == 1)
      x = take_range(b, x, axis, visited);  // before pooling, which saves work
    else
      to_keep.emplace_back(axis, visited);
  }
  x = b.remake(node, {x}, strides).front();
  for (const auto& [axis, visited] : to_keep) x = take_range(b, x, axis, visited);
  return b.replace(x);
}

// AVERAGE_POOL_2D(x)  ->  DEPTHWISE_CONV_2D(x, 1 / cells) * each window's cells over those that lie in the image
DEFINE_PATTERN(average_as_depthwise,
               "Replaces a float AVERAGE_POOL_2D with DEPTHWISE_CONV_2D, and a MUL if it is padded",
               .exactness = Exactness::within_rounding, .ops = {Op::AVERAGE_POOL_2D}) {
  if (node.input()->dtype() != DType::FLOAT32 || node.options.activation() != Activation::NONE) return no_match();
  const auto [rows, columns] = fixed_pool_window(node);
  const Dim channels = node.input()->shape()[3], cells = checked_mul(rows.size, columns.size);
  if (std::max(checked_mul(cells, channels), rows.output * columns.output) > largest_new_constant)
    return decline("its constants would be too large");
  Tensor* filter =
      b.floats(std::vector(cells * channels, 1 / static_cast<float>(cells)), {1, rows.size, columns.size, channels});
  Settings settings = node.options.settings(opt::padding, opt::stride_h, opt::stride_w);
  settings.emplace_back(opt::depth_multiplier, 1);
  Tensor* y = b.make(Op::DEPTHWISE_CONV_2D, {node.input(), filter, b.floats(std::vector<float>(channels), {channels})},
                     settings);
  if (rows.pad_after + columns.pad_after == 0) return b.replace(y);
  const auto factor = [](const ops::WindowAxis& a, Dim position) {
    const Dim first = position * a.stride - a.pad_before;
    return static_cast<float>(a.size) / static_cast<float>(std::min(first + a.size, a.input) - std::max<Dim>(first, 0));
  };
  std::vector<float> factors;
  for (Dim row = 0; row < rows.output; ++row)
    for (Dim column = 0; column < columns.output; ++column)
      factors.push_back(factor(rows, row) * factor(columns, column));
  return b.replace(b.mul(y, b.floats(std::move(factors), {1, rows.output, columns.output, 1})));
}

// L2_POOL_2D(x)  ->  SQRT(AVERAGE_POOL_2D(SQUARE(x)))
DEFINE_PATTERN(l2_pool_from_average, "Replaces L2_POOL_2D with SQUARE, AVERAGE_POOL_2D and SQRT",
               .exactness = Exactness::within_rounding, .ops = {Op::L2_POOL_2D}) {
  if (node.input()->dtype() != DType::FLOAT32 || node.options.activation() != Activation::NONE) return no_match();
  const Operation average{.op = Op::AVERAGE_POOL_2D, .options = node.options};
  return b.replace(b.make(Op::SQRT, b.make_all(average, {b.make(Op::SQUARE, {node.input()})}, {Result()})));
}

}  // namespace opfit::transforms
