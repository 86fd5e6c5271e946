// Each output plane is a 2-D convolution, whose channels are those of the input planes under the window, side by side.
#include <algorithm>

#include "ops/nn/kernel_arguments.hpp"
#include "ops/nn/linear_layer.hpp"
#include "ops/work.hpp"

namespace opfit::ops {
namespace {

struct VolumeWindow {
  WindowAxis planes;
  Window plane;
};

// The input is [batch][z][y][x][channel], and the filter [z][y][x][input channel][output channel].
VolumeWindow volume_window(const Call& call) {
  require_rank(call.in(), 5, "the input");
  require_rank(call.in(In::weights), 5, "the filter");
  const Shape &input = call.in().shape(), &filter = call.in(In::weights).shape();
  const Options& options = call.options();
  return {WindowAxis::of(input[1], filter[0], options[opt::stride_d], options[opt::dilation_d_factor],
                         options[opt::padding]),
          Window::of(input.without(1), options, filter[1], filter[2])};
}

AxisMap conv_3d_axes(const Call& call) {
  const auto [planes, plane] = volume_window(call);
  return same_axes(call).first(4).with(1, planes).with(2, plane.rows).with(3, plane.columns) + output_channels(call, 4);
}

Shapes infer_conv_3d(const Call& call) {
  const VolumeWindow window = volume_window(call);
  const Shape &input = call.in().shape(), &filter = call.in(In::weights).shape();
  require(input[4] > 0 && input[4] == filter[3], "the filter takes ", filter[3], " channels, but the input has ",
          input[4]);
  check_bias_size(call.optional_in(In::bias), filter[4]);
  return {window.plane.output_shape(input[0], filter[4]).with_inserted(1, window.planes.output)};
}

// Puts each of `count` pieces of the planes under window `index` side by side. Padding is zeros.
void interleave_planes(const float* from, const WindowAxis& planes, Dim index, Dim count, Dim length, float* to) {
  for (Dim piece = 0; piece < count; ++piece) {
    for (Dim tap = 0; tap < planes.size; ++tap) {
      const Dim z = planes.start(index) + tap * planes.dilation;
      to = z >= 0 && z < planes.input ? std::copy_n(from + (z * count + piece) * length, length, to)
                                      : std::fill_n(to, length, 0.0F);
    }
  }
}

Step prepare_conv_3d(const Call& call, Planner& planner) {
  const VolumeWindow window = volume_window(call);
  const Operand &input = call.in(), &filter = call.in(In::weights), *bias = call.optional_in(In::bias);
  const Dim depth = filter.shape()[0], inputs = filter.shape()[3], outputs = filter.shape()[4];
  const Dim pixels = input.shape().elements(2, 4), plane_results = call.out().shape().elements(2, 5);
  const auto kernel = linear_layer_kernel(call, planner,
                                          {.input = input,
                                           .filter = filter,
                                           .bias = bias,
                                           .spec = {.window = kernel_window(1, window.plane),
                                                    .input_channels = static_cast<size_t>(depth * inputs),
                                                    .output_channels = static_cast<size_t>(outputs),
                                                    .order = kernels::WeightOrder::outputs_last,
                                                    .clamp = kernel_clamp(call)}});
  const Dim floats = std::max(checked_mul(pixels, depth * inputs), filter.shape().elements());
  const Operand& staged = planner.scratch(checked_mul(floats, sizeof(float)));
  return [=, &call, &input, &filter, &staged, &threads = planner.threads()] {
    interleave_planes(filter.data<float>(), {.input = depth, .size = depth}, 0, window.plane.cells(), inputs * outputs,
                      staged.data<float>());
    kernel->set_weights(staged.bytes, bias ? bias->bytes : nullptr);
    auto* results = call.out().data<float>();
    for (Dim image = 0; image < input.shape()[0]; ++image) {
      const float* volume = input.data<float>() + image * window.planes.input * pixels * inputs;
      for (Dim z = 0; z < window.planes.output; ++z, results += plane_results) {
        interleave_planes(volume, window.planes, z, pixels, inputs, staged.data<float>());
        kernel->run(staged.bytes, results, threads);
      }
    }
  };
}

}  // namespace

Definition conv_3d() {
  return {.op = Op::CONV_3D,
          .options_table = "Conv3DOptions",
          .inputs = {2, 3},
          .types = {{DType::FLOAT32, DType::FLOAT32, DType::FLOAT32}},
          .weights_operand = In::weights,
          .infer = infer_conv_3d,
          .axes = {conv_3d_axes},
          .macs = macs_of_layer,
          .quantization = {.channel_axis = 4},
          .prepare = prepare_conv_3d};
}

}  // namespace opfit::ops
