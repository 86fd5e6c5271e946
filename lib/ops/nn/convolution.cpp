// CONV_2D, DEPTHWISE_CONV_2D and FULLY_CONNECTED: three layouts of one computation.
#include <algorithm>

#include "ir/annotations.hpp"
#include "ops/definition.hpp"
#include "ops/nn/blockwise_product.hpp"
#include "ops/nn/kernel_arguments.hpp"
#include "ops/nn/linear_layer.hpp"
#include "ops/weights.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;
using kernels::ConvolutionSpec;

constexpr size_t filter_operand = 1;
constexpr size_t bias_operand = 2;

Window filter_window(const Call& call) {
  const Operand& filter = call.in(filter_operand);
  require_rank(filter, 4, "the filter");
  require_rank(call.in(), 4, "the input");
  const auto [top, bottom, left, right] = call.paddings;
  const Shape& input = call.in().shape();
  const Shape padded{input[0], top + input[1] + bottom, left + input[2] + right, input[3]};
  Window window = Window::of(padded, call.options(), filter.shape()[1], filter.shape()[2]);
  const auto count_as_padding = [](WindowAxis& axis, Dim before, Dim after) {
    axis.input -= before + after;
    axis.pad_before += before;
    axis.pad_after += after;
  };
  count_as_padding(window.rows, top, bottom);
  count_as_padding(window.columns, left, right);
  return window;
}

Shapes infer_conv_2d(const Call& call) {
  const Window window = filter_window(call);
  const Shape &input = call.in().shape(), &filter = call.in(filter_operand).shape();
  require(input[3] > 0 && filter[3] > 0 && input[3] % filter[3] == 0, "the filter takes ", filter[3],
          " channels, but the input has ", input[3]);
  const Dim groups = input[3] / filter[3];
  require(filter[0] % groups == 0, filter[0], " output channels do not divide into ", groups, " groups");
  check_bias_size(call.optional_in(bias_operand), filter[0]);
  return {window.output_shape(input[0], filter[0])};
}

// The shapes decide the depth multiplier: old converters wrote a wrong one in the options, and TFLite ignores it.
Shapes infer_depthwise_conv_2d(const Call& call) {
  const Window window = filter_window(call);
  const Shape &input = call.in().shape(), &filter = call.in(filter_operand).shape();
  require(filter[0] == 1, "the filter has shape ", filter, ", expected 1 as its first dimension");
  require(input[3] > 0 && filter[3] % input[3] == 0, "the filter's ", filter[3],
          " channels are not a multiple of the input's ", input[3]);
  check_bias_size(call.optional_in(bias_operand), filter[3]);
  return {window.output_shape(input[0], filter[3])};
}

Shapes infer_fully_connected(const Call& call) {
  require_rank(call.in(filter_operand), 2, "the filter");
  const Shape &input = call.in().shape(), &filter = call.in(filter_operand).shape();
  const Dim units = filter[0], depth = filter[1];
  const bool keeps_rank = call.options()[opt::keep_num_dims];
  require(depth > 0 && input.elements() % depth == 0 && (!keeps_rank || (!input.empty() && input.back() == depth)),
          "the input has shape ", input, ", expected rows of ", depth);
  check_bias_size(call.optional_in(bias_operand), units);
  Shapes shapes{keeps_rank ? input.with(input.rank() - 1, units) : Shape{input.elements() / depth, units}};
  if (call.outputs.size() == 2) shapes.push_back(call.out(1).shape());  // the workspace of shuffled weights
  return shapes;
}

Step prepare_layer(const Call& call, Planner& planner, ConvolutionSpec spec, int channel_axis = 0) {
  spec.clamp = kernel_clamp(call);
  return prepare_linear_layer(call, planner,
                              {.input = call.in(),
                               .filter = call.in(filter_operand),
                               .bias = call.optional_in(bias_operand),
                               .spec = spec,
                               .channel_axis = channel_axis});
}

ConvolutionSpec image_spec(const Call& call, Dim groups, kernels::WeightOrder order) {
  const Shape& input = call.in().shape();
  return {.window = kernel_window(input[0], filter_window(call)),
          .input_channels = static_cast<size_t>(input[3]),
          .output_channels = static_cast<size_t>(call.out().shape()[3]),
          .groups = static_cast<size_t>(groups),
          .order = order};
}

Step prepare_conv_2d(const Call& call, Planner& planner) {
  const Dim groups = call.in().shape()[3] / call.in(filter_operand).shape()[3];
  return prepare_layer(call, planner, image_spec(call, groups, kernels::WeightOrder::outputs_first));
}

Step prepare_depthwise_conv_2d(const Call& call, Planner& planner) {
  const Dim groups = call.in().shape()[3];
  return prepare_layer(call, planner, image_spec(call, groups, kernels::WeightOrder::outputs_last), 3);
}

Step prepare_fully_connected(const Call& call, Planner& planner) {
  require(call.options()[opt::weights_format] == fb::FullyConnectedOptionsWeightsFormat::DEFAULT,
          "shuffled weights are not supported");
  require(call.outputs.size() == 1, "it has two outputs, but its weights are not shuffled");
  const Shape& filter = call.in(filter_operand).shape();
  const size_t units = filter[0], depth = filter[1];
  if (blocks_of(*call.node.input(filter_operand)) != nullptr) return prepare_blockwise_product(call, planner);
  return prepare_layer(
      call, planner,
      {.window = {.batch = call.in().size() / depth}, .input_channels = depth, .output_channels = units});
}

// The version that int8 weights need when the data is float, or 1.
int hybrid_version(const Node& node, int per_tensor, int per_channel) {
  const Tensor& filter = *node.input(filter_operand);
  if (node.input()->dtype() != FLOAT32 || filter.dtype() != INT8) return 1;
  return filter.quant().is_per_channel() ? per_channel : per_tensor;
}

bool has_int4_filter(const Node& node) { return node.input(filter_operand)->dtype() == INT4; }

bool names_wide_bias_type(const Node& node) {
  return node.input()->dtype() == INT16 && node.options[opt::quantized_bias_type] != DType::FLOAT32;
}

int conv_2d_version(const Node& node) {
  if (names_wide_bias_type(node)) return 8;
  if (has_int4_filter(node)) return 7;
  const Shape &input = node.input()->shape(), &filter = node.input(filter_operand)->shape();
  if (input.rank() == 4 && filter.rank() == 4 && input[3] != filter[3]) return 6;
  return hybrid_version(node, 2, 5);
}

int depthwise_conv_2d_version(const Node& node) {
  if (has_int4_filter(node)) return 7;
  const bool is_dilated = node.options[opt::dilation_h_factor] > 1 || node.options[opt::dilation_w_factor] > 1;
  return std::max(hybrid_version(node, 4, 6), is_dilated ? 2 : 1);
}

int fully_connected_version(const Node& node) {
  const auto& annotations = node.input(filter_operand)->annotations;
  return std::max({node.options[opt::weights_format] != fb::FullyConnectedOptionsWeightsFormat::DEFAULT ? 2 : 1,
                   node.options[opt::keep_num_dims] ? 5 : 1, node.inputs().size() == 2 ? 6 : 1,
                   annotations && annotations->sparsity ? 8 : 1, has_int4_filter(node) ? 10 : 1,
                   node.input(filter_operand)->dtype() == INT2 ? 14 : 1,
                   blocks_of(*node.input(filter_operand)) != nullptr ? 13 : 1, names_wide_bias_type(node) ? 11 : 1,
                   hybrid_version(node, node.options[opt::asymmetric_quantize_inputs] ? 9 : 3, 12)});
}

TypeSignatures with_int4_filters(std::initializer_list<DType> data_types) {
  TypeSignatures types = linear_layer_types();
  for (const DType dtype : data_types) types.emplace_back(dtype, INT4, dtype);
  return types;
}

}  // namespace

Definition conv_2d() {
  return {.op = Op::CONV_2D,
          .options_table = "Conv2DOptions",
          .inputs = {2, 3},
          .types = with_int4_filters({FLOAT32, INT8, INT16}),
          .weights_operand = filter_operand,
          .infer = infer_conv_2d,
          .prepare = prepare_conv_2d,
          .type_versions = {{INT8, 3}, {INT16, 4}},
          .feature_version = conv_2d_version};
}

Definition depthwise_conv_2d() {
  return {.op = Op::DEPTHWISE_CONV_2D,
          .options_table = "DepthwiseConv2DOptions",
          .inputs = {2, 3},
          .types = with_int4_filters({INT8}),
          .weights_operand = filter_operand,
          .infer = infer_depthwise_conv_2d,
          .prepare = prepare_depthwise_conv_2d,
          .type_versions = {{INT8, 3}, {INT16, 5}},
          .feature_version = depthwise_conv_2d_version};
}

Definition fully_connected() {
  TypeSignatures types = with_int4_filters({FLOAT32, INT8, INT16});
  for (const DType dtype : {FLOAT32, INT8}) types.emplace_back(dtype, INT2, dtype);
  return {.op = Op::FULLY_CONNECTED,
          .options_table = "FullyConnectedOptions",
          .inputs = {2, 3},
          .outputs = {1, 2},
          .types = types,
          .weights_operand = filter_operand,
          .infer = infer_fully_connected,
          .prepare = prepare_fully_connected,
          .type_versions = {{INT8, 4}, {INT16, 7}},
          .feature_version = fully_connected_version};
}

}  // namespace opfit::ops
