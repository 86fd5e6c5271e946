// CONV_2D, DEPTHWISE_CONV_2D and FULLY_CONNECTED: three layouts of one computation.
#include <algorithm>

#include "ir/annotations.hpp"
#include "ops/definition.hpp"
#include "ops/nn/blockwise_product.hpp"
#include "ops/nn/kernel_arguments.hpp"
#include "ops/nn/linear_layer.hpp"
#include "ops/weights.hpp"
#include "ops/work.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;
using kernels::ConvolutionSpec;

Window filter_window(const Call& call) {
  const Operand& filter = call.in(In::weights);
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
  const Shape &input = call.in().shape(), &filter = call.in(In::weights).shape();
  require(input[3] > 0 && filter[3] > 0 && input[3] % filter[3] == 0, "the filter takes ", filter[3],
          " channels, but the input has ", input[3]);
  const Dim groups = input[3] / filter[3];
  require(filter[0] % groups == 0, filter[0], " output channels do not divide into ", groups, " groups");
  check_bias_size(call.optional_in(In::bias), filter[0]);
  return {window.output_shape(input[0], filter[0])};
}

AxisMap conv_2d_axes(const Call& call) {
  const bool has_groups = call.in().shape()[3] != call.in(In::weights).shape()[3];
  return window_axes(call, filter_window(call)).first(3) +
         output_channels(call, 0).with(0, has_groups ? Link::mixed : Link::same);
}

// The shapes decide the depth multiplier: old converters wrote a wrong one in the options, and TFLite ignores it.
Shapes infer_depthwise_conv_2d(const Call& call) {
  const Window window = filter_window(call);
  const Shape &input = call.in().shape(), &filter = call.in(In::weights).shape();
  require(filter[0] == 1, "the filter has shape ", filter, ", expected 1 as its first dimension");
  require(input[3] > 0 && filter[3] % input[3] == 0, "the filter's ", filter[3],
          " channels are not a multiple of the input's ", input[3]);
  check_bias_size(call.optional_in(In::bias), filter[3]);
  return {window.output_shape(input[0], filter[3])};
}

AxisMap depthwise_conv_2d_axes(const Call& call) {
  AxisMap map = window_axes(call, filter_window(call)).first(3) + output_channels(call, 3);
  if (call.in().shape()[3] != call.out().shape()[3]) return map.with(3, Link::mixed);
  map[3].push_back({0, 3});
  return map;
}

AxisMap fully_connected_axes(const Call& call) {
  const int last = call.in().rank() - 1;
  const bool keeps_rows = call.options()[opt::keep_num_dims] ||
                          (last == 1 && open_shape(call.in().tensor)[1] == call.in(In::weights).shape()[1]);
  return (keeps_rows ? same_axes(call).first(last) : AxisMap{resized_from_all(call)}) + output_channels(call, 0);
}

Shapes infer_fully_connected(const Call& call) {
  require_rank(call.in(In::weights), 2, "the filter");
  const Shape &input = call.in().shape(), &filter = call.in(In::weights).shape();
  const Dim units = filter[0], depth = filter[1];
  const bool keeps_rank = call.options()[opt::keep_num_dims];
  require(depth > 0 && input.elements() % depth == 0 && (!keeps_rank || (!input.empty() && input.back() == depth)),
          "the input has shape ", input, ", expected rows of ", depth);
  check_bias_size(call.optional_in(In::bias), units);
  Shapes shapes{keeps_rank ? input.with(input.rank() - 1, units) : Shape{input.elements() / depth, units}};
  if (call.outputs.size() == 2) shapes.push_back(call.out(1).shape());  // the workspace of shuffled weights
  return shapes;
}

LinearLayer layer_of(const Call& call, ConvolutionSpec spec, int channel_axis = 0) {
  spec.clamp = kernel_clamp(call);
  return {.input = call.in(),
          .filter = call.in(In::weights),
          .bias = call.optional_in(In::bias),
          .spec = spec,
          .channel_axis = channel_axis};
}

Step prepare_convolution(const Call& call, Planner& planner) {
  return prepare_linear_layer(call, planner, convolution_layer(call));
}

// Null unless the weights and the bias are the model's own constants, and are packed as they are.
std::shared_ptr<kernels::Panels>* shared_panels(const Call& call, Planner& planner) {
  const Operand &filter = call.in(In::weights), *bias = call.optional_in(In::bias);
  const auto is_stored = [](const Operand* x) { return x->is_constant && x->bytes == x->tensor->data.data(); };
  if (!is_stored(&filter) || (bias != nullptr && !is_stored(bias)) || !planner.settings().rounds_inputs) return nullptr;
  return &planner.state().panels[{filter.bytes, bias != nullptr ? bias->bytes : nullptr,
                                  cat(filter.dtype(), filter.shape(), filter.quant().zero_point(), call.in().dtype(),
                                      " ", call.in().quant().zero_point())}];
}

Step prepare_fully_connected(const Call& call, Planner& planner) {
  require(call.options()[opt::weights_format] == fb::FullyConnectedOptionsWeightsFormat::DEFAULT,
          "shuffled weights are not supported");
  require(call.outputs.size() == 1, "it has two outputs, but its weights are not shuffled");
  const Shape& filter = call.in(In::weights).shape();
  const size_t units = filter[0], depth = filter[1];
  if (blocks_of(*call.node.input(In::weights)) != nullptr) return prepare_blockwise_product(call, planner);
  return prepare_linear_layer(call, planner,
                              layer_of(call, {.window = {.batch = call.in().size() / depth},
                                              .input_channels = depth,
                                              .output_channels = units,
                                              .shared_panels = shared_panels(call, planner)}));
}

// The version that int8 weights need when the data is float, or 1.
int hybrid_version(const Node& node, int per_tensor, int per_channel) {
  const Tensor& filter = *node.input(In::weights);
  if (node.input()->dtype() != FLOAT32 || filter.dtype() != INT8) return 1;
  return filter.quant().is_per_channel() ? per_channel : per_tensor;
}

bool has_int4_filter(const Node& node) { return node.input(In::weights)->dtype() == INT4; }

bool names_wide_bias_type(const Node& node) {
  return node.input()->dtype() == INT16 && node.options[opt::quantized_bias_type] != DType::FLOAT32;
}

int conv_2d_version(const Node& node) {
  if (names_wide_bias_type(node)) return 8;
  if (has_int4_filter(node)) return 7;
  const Shape &input = node.input()->shape(), &filter = node.input(In::weights)->shape();
  if (input.rank() == 4 && filter.rank() == 4 && input[3] != filter[3]) return 6;
  return hybrid_version(node, 2, 5);
}

int depthwise_conv_2d_version(const Node& node) {
  if (has_int4_filter(node)) return 7;
  const bool is_dilated = node.options[opt::dilation_h_factor] > 1 || node.options[opt::dilation_w_factor] > 1;
  return std::max(hybrid_version(node, 4, 6), is_dilated ? 2 : 1);
}

int fully_connected_version(const Node& node) {
  const auto& annotations = node.input(In::weights)->annotations;
  return std::max({node.options[opt::weights_format] != fb::FullyConnectedOptionsWeightsFormat::DEFAULT ? 2 : 1,
                   node.options[opt::keep_num_dims] ? 5 : 1, node.inputs().size() == 2 ? 6 : 1,
                   annotations && annotations->sparsity ? 8 : 1, has_int4_filter(node) ? 10 : 1,
                   node.input(In::weights)->dtype() == INT2 ? 14 : 1,
                   blocks_of(*node.input(In::weights)) != nullptr ? 13 : 1, names_wide_bias_type(node) ? 11 : 1,
                   hybrid_version(node, node.options[opt::asymmetric_quantize_inputs] ? 9 : 3, 12)});
}

TypeSignatures with_int4_filters(std::initializer_list<DType> data_types) {
  TypeSignatures types = linear_layer_types();
  for (const DType dtype : data_types) types.emplace_back(dtype, INT4, dtype);
  return types;
}

}  // namespace

LinearLayer convolution_layer(const Call& call) {
  const Shape& input = call.in().shape();
  const bool is_depthwise = call.node.op == Op::DEPTHWISE_CONV_2D;
  return layer_of(call,
                  {.window = kernel_window(input[0], filter_window(call)),
                   .input_channels = static_cast<size_t>(input[3]),
                   .output_channels = static_cast<size_t>(call.out().shape()[3]),
                   .groups = static_cast<size_t>(is_depthwise ? input[3] : input[3] / call.in(In::weights).shape()[3]),
                   .order = is_depthwise ? kernels::WeightOrder::outputs_last : kernels::WeightOrder::outputs_first},
                  is_depthwise ? 3 : 0);
}

Definition conv_2d() {
  return {.op = Op::CONV_2D,
          .traits = clamps_result | pads_input,
          .options_table = "Conv2DOptions",
          .inputs = {2, 3},
          .types = with_int4_filters({FLOAT32, INT8, INT16}),
          .weights_operand = In::weights,
          .infer = infer_conv_2d,
          .axes = {conv_2d_axes},
          .macs = macs_of_layer,
          .quantization = {Role::layer},
          .prepare = prepare_convolution,
          .type_versions = {{INT8, 3}, {INT16, 4}},
          .feature_version = conv_2d_version};
}

Definition depthwise_conv_2d() {
  return {.op = Op::DEPTHWISE_CONV_2D,
          .traits = clamps_result | pads_input,
          .options_table = "DepthwiseConv2DOptions",
          .inputs = {2, 3},
          .types = with_int4_filters({INT8}),
          .weights_operand = In::weights,
          .infer = infer_depthwise_conv_2d,
          .axes = {depthwise_conv_2d_axes},
          .macs = macs_of_layer,
          .quantization = {.role = Role::layer, .channel_axis = 3},
          .prepare = prepare_convolution,
          .type_versions = {{INT8, 3}, {INT16, 5}},
          .feature_version = depthwise_conv_2d_version};
}

Definition fully_connected() {
  TypeSignatures types = with_int4_filters({FLOAT32, INT8, INT16});
  for (const DType dtype : {FLOAT32, INT8}) types.emplace_back(dtype, INT2, dtype);
  return {.op = Op::FULLY_CONNECTED,
          .traits = clamps_result,
          .options_table = "FullyConnectedOptions",
          .inputs = {2, 3},
          .outputs = {1, 2},
          .types = types,
          .weights_operand = In::weights,
          .infer = infer_fully_connected,
          .axes = {fully_connected_axes},
          .macs = macs_of_layer,
          .quantization = {Role::layer},
          .prepare = prepare_fully_connected,
          .type_versions = {{INT8, 4}, {INT16, 7}},
          .feature_version = fully_connected_version};
}

}  // namespace opfit::ops
