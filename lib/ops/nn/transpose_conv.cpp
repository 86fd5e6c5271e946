#include "ops/nn/kernel_arguments.hpp"
#include "ops/nn/linear_layer.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

struct TransposeConvOperands {
  explicit TransposeConvOperands(const Call& call)
      : size(call.in(0)), filter(call.in(1)), input(call.in(2)), bias(call.optional_in(3)) {}

  const Operand& size;
  const Operand& filter;
  const Operand& input;
  const Operand* bias;
};

// The padding is that of the convolution which leads from the output back to the input.
Window window_back(const Call& call, const Shape& output) {
  const Shape& filter = TransposeConvOperands(call).filter.shape();
  return Window::of(output, call.options(), filter[1], filter[2]);
}

Shapes infer_transpose_conv(const Call& call) {
  const auto [size, filter, input, bias] = TransposeConvOperands(call);
  require_dtype(size, INT32, "the output shape");
  require_rank(filter, 4, "the filter");
  require_rank(input, 4, "the input");
  const Shape output(size.integers());
  const Dim channels = filter.shape()[0], depth = filter.shape()[3];
  require(output.rank() == 4 && output[1] > 0 && output[2] > 0 && output[3] == channels, "the output shape is ", output,
          ", expected images of ", channels, " channels");
  const Shape expected = window_back(call, output).output_shape(output[0], depth);
  require(input.shape() == expected, "the input has shape ", input.shape(), ", but an output of ", output, " needs ",
          expected);
  check_bias_size(bias, channels);
  return {output};
}

Step prepare_transpose_conv(const Call& call, Planner& planner) {
  const auto [size, filter, input, bias] = TransposeConvOperands(call);
  require(input.size() > 0, "the input is empty, but the output is not");
  const Shape& output = call.out().shape();
  const Window back = window_back(call, output);
  const auto axis = [](const WindowAxis& a) {
    return kernels::TransposedAxis{
        .input = a.output, .size = a.size, .stride = a.stride, .before = a.pad_before, .output = a.input};
  };
  const kernels::TransposedWindow window{static_cast<size_t>(output[0]), axis(back.rows), axis(back.columns)};
  return prepare_linear_layer(call, planner,
                              {.input = input,
                               .filter = filter,
                               .bias = bias,
                               .spec = {.input_channels = static_cast<size_t>(input.shape()[3]),
                                        .output_channels = static_cast<size_t>(output[3]),
                                        .clamp = kernel_clamp(call)},
                               .transposed = window});
}

int transpose_conv_version(const Node& node) {
  if (node.input(2)->dtype() == INT16 && node.options[opt::quantized_bias_type] != DType::FLOAT32) return 5;
  if (node.options.activation() != Activation::NONE) return 4;
  if (node.inputs().size() == 4 && node.inputs()[3] != nullptr) return 3;
  return node.input(1)->dtype() == INT8 ? 2 : 1;
}

}  // namespace

Definition transpose_conv() {
  return {.op = Op::TRANSPOSE_CONV,
          .options_table = "TransposeConvOptions",
          .inputs = {3, 4},
          .types = linear_layer_types(),
          .data_operand = 2,
          .weights_operand = 1,
          .shape_operands = {0},
          .infer = infer_transpose_conv,
          .prepare = prepare_transpose_conv,
          .feature_version = transpose_conv_version};
}

}  // namespace opfit::ops
