// CONV_2D, DEPTHWISE_CONV_2D and FULLY_CONNECTED: three layouts of one computation.
#include "kernels/convolution.hpp"

#include <algorithm>
#include <cmath>

#include "ir/annotations.hpp"
#include "ops/definition.hpp"
#include "ops/nn/kernel_terms.hpp"

namespace opfit::ops {
namespace {

using enum fb::TensorType;
using kernels::ConvolutionSpec;

constexpr size_t filter_operand = 1;
constexpr size_t bias_operand = 2;

void check_bias_size(const Call& call, Dim channels) {
  const Operand* bias = call.optional_in(bias_operand);
  if (bias != nullptr && bias->shape().elements() != channels)
    fail("the bias has shape ", bias->shape(), ", expected ", channels, " elements");
}

Window filter_window(const Call& call) {
  const Operand& filter = call.in(filter_operand);
  require_rank(filter, 4, "the filter");
  return Window::of(call.in().shape(), call.options(), filter.shape()[1], filter.shape()[2]);
}

Shapes infer_conv_2d(const Call& call) {
  const Window window = filter_window(call);
  const Shape &input = call.in().shape(), &filter = call.in(filter_operand).shape();
  require(input[3] > 0 && filter[3] > 0 && input[3] % filter[3] == 0, "the filter takes ", filter[3],
          " channels, but the input has ", input[3]);
  const Dim groups = input[3] / filter[3];
  require(filter[0] % groups == 0, filter[0], " output channels do not divide into ", groups, " groups");
  check_bias_size(call, filter[0]);
  return {window.output_shape(input[0], filter[0])};
}

// The shapes decide the depth multiplier: old converters wrote a wrong one in the options, and TFLite ignores it.
Shapes infer_depthwise_conv_2d(const Call& call) {
  const Window window = filter_window(call);
  const Shape &input = call.in().shape(), &filter = call.in(filter_operand).shape();
  require(filter[0] == 1, "the filter has shape ", filter, ", expected 1 as its first dimension");
  require(input[3] > 0 && filter[3] % input[3] == 0, "the filter's ", filter[3],
          " channels are no multiple of the input's ", input[3]);
  check_bias_size(call, filter[3]);
  return {window.output_shape(input[0], filter[3])};
}

Shapes infer_fully_connected(const Call& call) {
  require_rank(call.in(filter_operand), 2, "the filter");
  const Shape &input = call.in().shape(), &filter = call.in(filter_operand).shape();
  const Dim units = filter[0], depth = filter[1];
  const bool keeps_rank = call.options().flag("keep_num_dims");
  require(depth > 0 && input.elements() % depth == 0 && (!keeps_rank || (!input.empty() && input.back() == depth)),
          "the input has shape ", input, ", expected rows of ", depth);
  check_bias_size(call, units);
  Shapes shapes{keeps_rank ? input.with(input.rank() - 1, units) : Shape{input.elements() / depth, units}};
  if (call.outputs.size() == 2) shapes.push_back(call.out(1).shape());  // the workspace of shuffled weights
  return shapes;
}

void check_filter_quantization(const Call& call, size_t channels, int channel_axis) {
  const Operand& filter = call.in(filter_operand);
  const Quantization& quant = filter.quant();
  if (filter.dtype() == UINT8 || !quant.is_per_channel()) {
    require_per_tensor(filter.type, "the filter");
  } else {
    require(quant.scales.size() == channels && quant.axis == channel_axis, "the filter has ", quant.scales.size(),
            " scales along axis ", quant.axis, ", expected ", channels, " along axis ", channel_axis);
    for (const float scale : quant.scales) require(scale >= 0 && std::isfinite(scale), "the filter has scale ", scale);
  }
  if (filter.dtype() == UINT8 || (call.node.op == Op::FULLY_CONNECTED && !quant.is_per_channel())) return;
  for (const int64_t zero_point : quant.zero_points)
    require(zero_point == 0, "the int8 filter has zero point ", zero_point, ", expected 0");
}

// Follows the reference kernels to the last bit: uint8 convolutions multiply their scales as floats, and
// FULLY_CONNECTED scales its sums in doubles. Kernels that round in the other modes all use fixed point.
kernels::Requantization requantization_of(const Call& call, size_t channels, kernels::Rounding rounding) {
  require_per_tensor(call.in().type, "the input");
  require_per_tensor(call.out().type, "the output");
  check_filter_quantization(call, channels, call.node.op == Op::DEPTHWISE_CONV_2D ? 3 : 0);
  const Quantization &input = call.in().quant(), &filter = call.in(filter_operand).quant();
  const Quantization& output = call.out().quant();
  const bool is_dense = call.node.op == Op::FULLY_CONNECTED;
  kernels::Requantization result{.input_zero_point = static_cast<int32_t>(input.zero_point()),
                                 .weight_zero_point = static_cast<int32_t>(filter.zero_point()),
                                 .output_zero_point = static_cast<int32_t>(output.zero_point()),
                                 .rounding = rounding,
                                 .in_floating_point = is_dense && rounding == kernels::Rounding::away_from_zero};
  const bool as_floats = is_dense ? !result.in_floating_point && !filter.is_per_channel() : call.in().dtype() == UINT8;
  for (const float scale : filter.scales) {
    const double product = as_floats ? input.scale() * scale : double{input.scale()} * scale;
    require(std::isfinite(product), "the scales of the input and the filter overflow when multiplied");
    result.scales.push_back(product / output.scale());
  }
  return result;
}

// `spec` comes with its shape, and gets the rest here.
Step prepare_weighted_sums(const Call& call, Planner& planner, ConvolutionSpec spec) {
  const Operand &filter = call.in(filter_operand), *bias = call.optional_in(bias_operand);
  const bool is_quantized = call.in().dtype() != FLOAT32;
  if (bias != nullptr) require_dtype(*bias, is_quantized ? INT32 : FLOAT32, "the bias");
  spec.element = kernel_element(call.in().dtype());
  if (is_quantized) spec.requantization = requantization_of(call, spec.output_channels, planner.settings().rounding);
  spec.clamp = kernel_clamp(call);

  const std::shared_ptr<kernels::Convolution> kernel = make_convolution(spec, kernels::vector_kernels(planner.isa()));
  planner.threads().reserve_scratch(kernel->scratch_bytes());
  planner.describe(cat(kernel->name(), " ", kernels::name_of(planner.isa())),
                   checked_mul(call.out().size(), spec.depth()));
  const auto pack = [kernel, &filter, bias] { kernel->set_weights(filter.bytes, bias ? bias->bytes : nullptr); };
  const bool is_constant = filter.is_constant && (bias == nullptr || bias->is_constant);
  if (is_constant) pack();
  return [=, &call, &threads = planner.threads()] {
    if (!is_constant) pack();
    kernel->run(call.in().bytes, call.out().bytes, threads);
  };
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
  return prepare_weighted_sums(call, planner, image_spec(call, groups, kernels::WeightOrder::outputs_first));
}

Step prepare_depthwise_conv_2d(const Call& call, Planner& planner) {
  const Dim groups = call.in().shape()[3];
  return prepare_weighted_sums(call, planner, image_spec(call, groups, kernels::WeightOrder::outputs_last));
}

Step prepare_fully_connected(const Call& call, Planner& planner) {
  require(call.options().integer("weights_format") == 0, "shuffled weights are not supported");
  require(call.outputs.size() == 1, "it has two outputs, but its weights are not shuffled");
  const Shape& filter = call.in(filter_operand).shape();
  const size_t units = filter[0], depth = filter[1];
  return prepare_weighted_sums(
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
  return node.input()->dtype() == INT16 && node.options.integer("quantized_bias_type") != 0;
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
  const bool is_dilated =
      node.options.integer("dilation_h_factor") > 1 || node.options.integer("dilation_w_factor") > 1;
  return std::max(hybrid_version(node, 4, 6), is_dilated ? 2 : 1);
}

int fully_connected_version(const Node& node) {
  const auto& annotations = node.input(filter_operand)->annotations;
  return std::max({node.options.integer("weights_format") != 0 ? 2 : 1, node.options.flag("keep_num_dims") ? 5 : 1,
                   node.inputs().size() == 2 ? 6 : 1, annotations && annotations->sparsity ? 8 : 1,
                   has_int4_filter(node) ? 10 : 1, names_wide_bias_type(node) ? 11 : 1,
                   hybrid_version(node, node.options.flag("asymmetric_quantize_inputs") ? 9 : 3, 12)});
}

Typings weighted_sum_types() { return {{FLOAT32, FLOAT32, FLOAT32}, {INT8, INT8, INT8}, {UINT8, UINT8, UINT8}}; }

}  // namespace

Definition conv_2d() {
  return {.op = Op::CONV_2D,
          .options_table = "Conv2DOptions",
          .inputs = {2, 3},
          .types = weighted_sum_types(),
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
          .types = weighted_sum_types(),
          .weights_operand = filter_operand,
          .infer = infer_depthwise_conv_2d,
          .prepare = prepare_depthwise_conv_2d,
          .type_versions = {{INT8, 3}, {INT16, 5}},
          .feature_version = depthwise_conv_2d_version};
}

Definition fully_connected() {
  return {.op = Op::FULLY_CONNECTED,
          .options_table = "FullyConnectedOptions",
          .inputs = {2, 3},
          .outputs = {1, 2},
          .types = weighted_sum_types(),
          .weights_operand = filter_operand,
          .infer = infer_fully_connected,
          .prepare = prepare_fully_connected,
          .type_versions = {{INT8, 4}, {INT16, 7}},
          .feature_version = fully_connected_version};
}

}  // namespace opfit::ops
