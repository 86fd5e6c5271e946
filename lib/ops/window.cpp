#include "ops/window.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace opfit::ops {

WindowAxis WindowAxis::of(Dim input, Dim size, Dim stride, Dim dilation, Padding padding) {
  require(size > 0, "the window size is ", size, ", expected at least 1");
  require(stride > 0, "the stride is ", stride, ", expected at least 1");
  require(dilation > 0, "the dilation is ", dilation, ", expected at least 1");
  require(padding == Padding::SAME || padding == Padding::VALID, "padding ", static_cast<int>(padding), " is unknown");
  WindowAxis axis{.input = input, .size = size, .stride = stride, .dilation = dilation};
  const Dim extent = checked_add(checked_mul(size - 1, dilation), 1);
  if (padding == Padding::VALID) {
    require(input - extent + stride >= 0, "a window of ", extent, " does not fit an input of ", input);
    axis.output = (input - extent + stride) / stride;
    return axis;
  }
  axis.output = ceil_div(input, stride);
  const Dim total = std::max<Dim>(0, (axis.output - 1) * stride + extent - input);
  axis.pad_before = total / 2;
  axis.pad_after = total - axis.pad_before;
  return axis;
}

Window Window::of(const Shape& input, const Options& options, Dim height, Dim width) {
  require(input.rank() == 4, "the input has shape ", input, ", expected rank 4");
  const auto padding = options[opt::padding];
  const auto dilation = [&](opt::Field<int64_t> field) { return options.has(field) ? options[field] : 1; };
  return {WindowAxis::of(input[1], height, options[opt::stride_h], dilation(opt::dilation_h_factor), padding),
          WindowAxis::of(input[2], width, options[opt::stride_w], dilation(opt::dilation_w_factor), padding)};
}

Window Window::of_pool(const Shape& input, const Options& options) {
  return of(input, options, options[opt::filter_height], options[opt::filter_width]);
}

}  // namespace opfit::ops
