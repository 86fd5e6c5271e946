// MediaPipe's Convolution2DTransposeBias, which computes its own output size and has no activation.
#include "ops/custom/transpose_conv_bias.hpp"

#include <algorithm>
#include <cmath>

#include "ops/nn/linear_layer.hpp"
#include "ops/work.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

// SAME pads as a convolution over the input would, so the output is not always input * stride.
kernels::TransposedAxis spread_axis(Dim input, Dim size, Dim stride, Padding padding) {
  require(input > 0 && size > 0 && stride > 0, "an axis has length ", input, ", filter size ", size, " and stride ",
          stride, ", expected at least 1 for each");
  const Dim cropped = padding == Padding::SAME ? std::max<Dim>(size - 1 - (input - 1) % stride, 0) : 0;
  return {.input = input,
          .size = size,
          .stride = stride,
          .before = cropped / 2,
          .output = checked_add(checked_mul(input - 1, stride), size - cropped)};
}

Shapes infer_transpose_conv_bias(const Call& call) {
  require_rank(call.in(), 4, "the input");
  require_rank(call.in(In::weights), 4, "the filter");
  require_rank(call.in(In::bias), 1, "the bias");
  const Shape &input = call.in().shape(), &filter = call.in(In::weights).shape();
  require(input[3] == filter[3], "the input has ", count_of(input[3], "channel"), ", but the filter takes ", filter[3]);
  check_bias_size(&call.in(In::bias), filter[0]);
  const auto [batch, y, x] = transpose_conv_bias_window(input, filter, call.options());
  return {{input[0], y.output, x.output, filter[0]}};
}

Step prepare_transpose_conv_bias(const Call& call, Planner& planner) {
  require(call.in().size() > 0, "the input is empty, but the output is not");
  const Shape& filter = call.in(In::weights).shape();
  return prepare_linear_layer(call, planner,
                              {.input = call.in(),
                               .filter = call.in(In::weights),
                               .bias = &call.in(In::bias),
                               .spec = {.input_channels = static_cast<size_t>(filter[3]),
                                        .output_channels = static_cast<size_t>(filter[0]),
                                        .clamp = {-INFINITY, INFINITY}},
                               .transposed = transpose_conv_bias_window(call.in().shape(), filter, call.options())});
}

}  // namespace

kernels::TransposedWindow transpose_conv_bias_window(const Shape& input, const Shape& filter, const Options& options) {
  const auto padding = options[opt::padding];
  return {static_cast<size_t>(input[0]), spread_axis(input[1], filter[1], options[opt::stride_h], padding),
          spread_axis(input[2], filter[2], options[opt::stride_w], padding)};
}

Definition transpose_conv_bias() {
  return {.custom_kind = "Convolution2DTransposeBias",
          .inputs = 3,
          .types = {{FLOAT32, FLOAT32, FLOAT32}},
          .weights_operand = In::weights,
          .infer = infer_transpose_conv_bias,
          .axes = {[](const Call& call) { return resized_images(call).first(3) + output_channels(call, 0); }},
          .macs = macs_of_transposed_layer,
          .prepare = prepare_transpose_conv_bias};
}

}  // namespace opfit::ops
