#include "ops/nn/kernel_arguments.hpp"
#include "ops/nn/linear_layer.hpp"
#include "ops/work.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;

struct TransposeConvOperands {
  explicit TransposeConvOperands(const Call& call)
      : size(call.in(In::shape)),
        filter(call.in(In::weights)),
        input(call.in(In::data)),
        bias(call.optional_in(In::bias)) {}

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

AxisMap transpose_conv_axes(const Call& call) {
  AxisMap map = where_sizes_agree(call, same_axes(call).first(1)) + AxisMap(2) + output_channels(call, 0);
  const auto [rows, columns] = window_back(call, call.out().shape());
  for (const auto& [axis, back] : {std::pair{1, rows}, {2, columns}})
    if (const Dim input = call.in(In::data).shape()[axis];
        back.input == input * back.stride && back.output == input && !call.in(In::data).tensor->is_dynamic(axis))
      map[axis] = {
          {call.node.position(In::data),
           axis,
           Link::upsampled,
           {.input = input, .size = (back.size - 1) / back.stride, .stride = back.stride, .output = back.input}}};
  return map;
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
  if (node.input(In::data)->dtype() == INT16 && node.options[opt::quantized_bias_type] != DType::FLOAT32) return 5;
  if (node.options.activation() != Activation::NONE) return 4;
  if (node.inputs().size() == 4 && node.inputs()[3] != nullptr) return 3;
  return node.input(In::weights)->dtype() == INT8 ? 2 : 1;
}

}  // namespace

Definition transpose_conv() {
  return {.op = Op::TRANSPOSE_CONV,
          .traits = clamps_result,
          .options_table = "TransposeConvOptions",
          .inputs = {3, 4},
          .types = linear_layer_types(),
          .weights_operand = In::weights,
          .shape_operands = {In::shape},
          .infer = infer_transpose_conv,
          .axes = {transpose_conv_axes},
          .macs = macs_of_transposed_layer,
          .quantization = {Role::layer},
          .prepare = prepare_transpose_conv,
          .feature_version = transpose_conv_version};
}

}  // namespace opfit::ops
