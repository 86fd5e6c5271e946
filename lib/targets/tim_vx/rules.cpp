#include "targets/rules.hpp"

#include <algorithm>

#include "targets/tim_vx/tim_vx.hpp"

namespace opfit::targets {
namespace {

using VxRules = std::vector<Rule>;

bool has_type_among(const Tensor* tensor, std::initializer_list<DType> types) {
  return std::ranges::count(types, tensor->dtype()) > 0;
}

bool holds_bytes(const Tensor* tensor) { return has_type_among(tensor, {DType::INT8, DType::UINT8}); }

Finding type_finding_when(bool broken, const Tensor* tensor) {
  return finding_when(broken, in_quotes(tensor->name), " is ", tensor->dtype());
}

// Empty for a computed operand, which another rule reports.
std::vector<int64_t> vx_integers(const Node& node, size_t operand) {
  const Tensor* tensor = node.input(operand);
  return tensor->is_plain_constant() ? tensor->value().integers() : std::vector<int64_t>();
}

VxRules vx_tensor_rules() {
  using enum fb::BuiltinOperator;
  return {
      static_shapes(),
      no_empty_tensors(),
      rank_at_most(6),
      dense_operands(),
      {.id = "no-int64",
       .must = "no operand may be int64, not even a constant",
       .remedy = "where the model's inputs or outputs are int64, narrow them with --io-int32",
       .violation =
           [](const Node& node) {
             return find_in_operands(
                 node, [](const Tensor& x) { return finding_when(x.dtype() == DType::INT64, "is int64"); });
           }},
      {.id = "type",
       .must = "other operands must be float32, float16, int32, int16, int8, uint8 or bool",
       .violation =
           [](const Node& node) {
             return find_in_operands(node, [](const Tensor& x) {
               using enum fb::TensorType;
               return finding_when(!has_type_among(&x, {FLOAT32, FLOAT16, INT64, INT32, INT16, INT8, UINT8, BOOL}),
                                   "is ", x.dtype());
             });
           }},
      {.id = "no-int16-result",
       .must = "no result may be int16",
       .remedy = "quantise the model's activations to 8 bits",
       .violation = [](const Node& node) -> Finding {
         for (const Tensor* output : node.outputs())
           if (output->dtype() == DType::INT16) return type_finding_when(true, output);
         return std::nullopt;
       }},
      {.id = "long-axis",
       .must = "an input's dimensions after the first must be at most 65,535",
       .violation = [](const Node& node) -> Finding {
         for (const Tensor* input : node.inputs())
           if (input != nullptr && input->rank() > 1 && std::ranges::max(input->shape().without(0)) > 65535)
             return cat(in_quotes(input->name), " has shape ", input->shape());
         return std::nullopt;
       }},
      {.id = "long-search",
       .ops = {ARG_MAX, ARG_MIN},
       .must = "the axis that is searched must be at most 65,535 long",
       .violation = [](const Node& node) -> Finding {
         const Shape& shape = node.input()->shape();
         for (const int64_t axis : vx_integers(node, 1))
           if (shape[shape.axis(axis)] > 65535) return cat("it is ", shape[shape.axis(axis)]);
         return std::nullopt;
       }},
      {.id = "no-scalar-result",
       .ops = {ARG_MAX, ARG_MIN, RESHAPE, TRANSPOSE, PAD},
       .must = "the result must not be a scalar",
       .violation = [](const Node& node) { return finding_when(node.output()->rank() == 0, "it is one"); }},
  };
}

VxRules vx_constant_rules() {
  using enum fb::BuiltinOperator;
  return {
      constant_operands("constant-parameter",
                        {ARG_MAX,
                         ARG_MIN,
                         RESHAPE,
                         EXPAND_DIMS,
                         TRANSPOSE,
                         REVERSE_V2,
                         PAD,
                         MIRROR_PAD,
                         MEAN,
                         SUM,
                         REDUCE_MAX,
                         REDUCE_MIN,
                         REDUCE_PROD,
                         REDUCE_ANY,
                         RESIZE_BILINEAR,
                         RESIZE_NEAREST_NEIGHBOR,
                         SPLIT_V,
                         SLICE,
                         STRIDED_SLICE,
                         SPACE_TO_BATCH_ND,
                         BATCH_TO_SPACE_ND,
                         ONE_HOT},
                        {1, 2, 3}, "every operand after the first"),
      constant_operands("constant-first", {SPLIT, TRANSPOSE_CONV}, {0}, "the axis or output shape"),
      constant_operands("constant-filter", {CONV_3D}, {1}, "the filter"),
      constant_operands("constant-shape", {SCATTER_ND}, {2}, "the shape"),
  };
}

VxRules vx_type_rules() {
  using enum fb::BuiltinOperator;
  return {
      {.id = "weight-type",
       .ops = {CONV_2D, DEPTHWISE_CONV_2D, TRANSPOSE_CONV, CONV_3D, FULLY_CONNECTED, BATCH_MATMUL,
               UNIDIRECTIONAL_SEQUENCE_LSTM},
       .must = "the weights must have the input's type",
       .remedy = "export the model in float, or fully quantised to 8 bits",
       .violation =
           [](const Node& node) {
             // An LSTM may lack its input gate, but not its forget gate.
             const DType weights = node.input(node.op == UNIDIRECTIONAL_SEQUENCE_LSTM ? 2 : 1)->dtype();
             return finding_when(weights != data_of(node)->dtype(), "they are ", weights, " for ",
                                 data_of(node)->dtype());
           }},
      {.id = "no-int16-input",
       .ops = {FULLY_CONNECTED, QUANTIZE, DEQUANTIZE, ADD, SUB, MUL, DIV, ARG_MAX, ARG_MIN},
       .must = "the input must not be int16",
       .violation =
           [](const Node& node) { return type_finding_when(node.input()->dtype() == DType::INT16, node.input()); }},
      {.id = "no-int32-input",
       .ops = {MAX_POOL_2D, AVERAGE_POOL_2D, SPACE_TO_DEPTH, DEPTH_TO_SPACE, POW, SQUARED_DIFFERENCE, QUANTIZE},
       .must = "the input must not be int32",
       .violation =
           [](const Node& node) { return type_finding_when(node.input()->dtype() == DType::INT32, node.input()); }},
      {.id = "quantised-bytes",
       .ops = {MAX_POOL_2D, AVERAGE_POOL_2D, ARG_MAX, ARG_MIN, SPLIT, SPLIT_V, RESIZE_BILINEAR, RESIZE_NEAREST_NEIGHBOR,
               SPACE_TO_DEPTH, DEPTH_TO_SPACE, SQUARED_DIFFERENCE},
       .must = "the data must not be bool, nor 8-bit without quantisation",
       .violation =
           [](const Node& node) {
             const Tensor* data = data_of(node);
             return finding_when(data->dtype() == DType::BOOL || (holds_bytes(data) && data->quant().empty()),
                                 in_quotes(data->name), " is plain ", data->dtype());
           }},
      {.id = "per-tensor",
       .ops = {QUANTIZE, DEQUANTIZE, SQUARED_DIFFERENCE},
       .must = "quantisation must be per tensor",
       .violation =
           [](const Node& node) {
             return find_in_operands(
                 node, [](const Tensor& x) { return finding_when(x.quant().is_per_channel(), "is per channel"); });
           }},
      {.id = "select-type",
       .ops = {SELECT, SELECT_V2},
       .must = "the values must not be bool, int8 or uint8",
       .violation =
           [](const Node& node) { return type_finding_when(bit_width(node.input(1)->dtype()) <= 8, node.input(1)); }},
      {.id = "one-hot-type",
       .ops = {ONE_HOT},
       .must = "the result must not be bool",
       .violation =
           [](const Node& node) { return type_finding_when(node.output()->dtype() == DType::BOOL, node.output()); }},
      {.id = "matmul-type",
       .ops = {BATCH_MATMUL},
       .must = "the result must not be int32",
       .violation =
           [](const Node& node) { return type_finding_when(node.output()->dtype() == DType::INT32, node.output()); }},
  };
}

// What the delegate refuses for its parameters.
VxRules vx_parameter_rules() {
  using enum fb::BuiltinOperator;
  return {
      fused_activation_among("activation",
                             {CONV_2D, DEPTHWISE_CONV_2D, CONV_3D, FULLY_CONNECTED, MAX_POOL_2D, AVERAGE_POOL_2D,
                              CONCATENATION, ADD, SUB, MUL, DIV, L2_NORMALIZATION},
                             {Activation::RELU, Activation::RELU6, Activation::RELU_N1_TO_1, Activation::TANH}),
      {.id = "int32-activation",
       .ops = {ADD, SUB, MUL, DIV},
       .must = "an int32 result must not have a fused RELU_N1_TO_1",
       .violation =
           [](const Node& node) {
             return finding_when(
                 node.output()->dtype() == DType::INT32 && node.options.activation() == Activation::RELU_N1_TO_1,
                 "it has");
           }},
      {.id = "grouped-batch",
       .ops = {CONV_2D},
       .must = "a grouped convolution must have a batch of 1",
       .violation =
           [](const Node& node) {
             const Shape& input = node.input()->shape();
             return finding_when(input[0] != 1 && input[3] != node.input(1)->shape()[3], "it is ", input[0]);
           }},
      {.id = "conv-3d-dilation",
       .ops = {CONV_3D},
       .must = "there must be no dilation",
       .violation = [](const Node& node) -> Finding {
         for (const char* field : {"dilation_d_factor", "dilation_h_factor", "dilation_w_factor"})
           if (node.options.integer(field) > 1) return cat(field, " is ", node.options.integer(field));
         return std::nullopt;
       }},
      {.id = "unshuffled",
       .ops = {FULLY_CONNECTED},
       .must = "the weights must not be shuffled",
       .violation = [](const Node& node) { return finding_when(node.options.flag("weights_format"), "they are"); }},
      {.id = "one-adjoint",
       .ops = {BATCH_MATMUL},
       .must = "at most one operand may be adjoint",
       .violation =
           [](const Node& node) {
             return finding_when(node.options.flag("adj_x") && node.options.flag("adj_y"), "both are");
           }},
      {.id = "slice-batch",
       .ops = {SLICE},
       .must = "from rank 4 up, dimension 0 must stay whole",
       .violation =
           [](const Node& node) {
             const Shape& input = node.input()->shape();
             const Shape& output = node.output()->shape();
             return finding_when(input.rank() >= 4 && output.rank() >= 4 && input[0] != output[0], "it cuts ", input,
                                 " to ", output);
           }},
      {.id = "slice-masks",
       .ops = {STRIDED_SLICE},
       .must = "there must be no ellipsis or new axis",
       .violation = [](const Node& node) -> Finding {
         for (const char* mask : {"ellipsis_mask", "new_axis_mask"})
           if (node.options.flag(mask)) return cat(mask, " is ", node.options.integer(mask));
         return std::nullopt;
       }},
      {.id = "block-rank",
       .ops = {SPACE_TO_BATCH_ND, BATCH_TO_SPACE_ND},
       .must = "the input must have rank 4",
       .violation =
           [](const Node& node) {
             return finding_when(node.input()->rank() != 4, "it has rank ", node.input()->rank());
           }},
  };
}

Finding misread_slice(const Node& node) {
  if (node.options.flag("offset")) return "the ends are offsets";
  for (const int64_t stride : vx_integers(node, 3))
    if (stride < 0) return cat("a stride is ", stride);
  auto masked = static_cast<uint64_t>(node.options.integer("begin_mask"));
  for (const int64_t begin : vx_integers(node, 1)) {
    if (begin == -1 && (masked & 1U) == 0) return "a begin is -1";
    masked >>= 1U;
  }
  return std::nullopt;
}

Finding misread_sizes(const Node& node) {
  const std::vector<int64_t> sizes = vx_integers(node, 1);
  return finding_when(!sizes.empty() && std::ranges::min(sizes) < 1, "they are ", join(sizes));
}

// The delegate takes the padding for an unsigned number.
Finding output_beyond_reach(const Node& node) {
  const Shape input = node.input(2)->shape().widened(4);
  const Shape filter = node.input(1)->shape().widened(4);
  const Shape output = node.output()->shape().widened(4);
  for (const int axis : {1, 2}) {
    const Dim stride = node.options.integer(axis == 1 ? "stride_h" : "stride_w");
    const Dim reach = checked_add(checked_mul(stride, input[axis] - 1), filter[axis]);
    if (output[axis] > reach) return cat("dimension ", axis, " is ", output[axis], ", and they reach ", reach);
  }
  return std::nullopt;
}

// What the delegate accepts, and then gets wrong without a word.
VxRules vx_mistranslation_rules() {
  using enum fb::BuiltinOperator;
  return {
      fused_activation_among("ignored-activation", {TRANSPOSE_CONV}, {}),
      {.id = "deconv-reach",
       .ops = {TRANSPOSE_CONV},
       .must = "the output must be no larger than the windows reach",
       .violation = output_beyond_reach},
      {.id = "depth-multiplier",
       .ops = {DEPTHWISE_CONV_2D},
       .must = "depth_multiplier must agree with the shapes",
       .violation = stale_depth_multiplier},
      {.id = "split-sizes",
       .ops = {SPLIT_V},
       .must = "every size must be written out and positive",
       .violation = misread_sizes},
      {.id = "slice-forwards",
       .ops = {STRIDED_SLICE},
       .must = "strides must be positive, no begin may be -1, and ends must not be offsets",
       .violation = misread_slice},
      {.id = "permutation",
       .ops = {TRANSPOSE},
       .must = "the permutation must have no negative axis",
       .violation =
           [](const Node& node) {
             const std::vector<int64_t> order = vx_integers(node, 1);
             return finding_when(!order.empty() && std::ranges::min(order) < 0, "it is ", join(order));
           }},
      {.id = "equal-ranks",
       .ops = {EQUAL, NOT_EQUAL, LESS, LESS_EQUAL, GREATER, GREATER_EQUAL, SELECT, SELECT_V2},
       .must = "the first two operands must have the same rank",
       .violation =
           [](const Node& node) {
             return finding_when(node.input(0)->rank() != node.input(1)->rank(), "they have ranks ",
                                 node.input(0)->rank(), " and ", node.input(1)->rank());
           }},
      {.id = "gelu-form",
       .ops = {GELU},
       .must = "GELU must be the approximate one, which is what the delegate always builds",
       .remedy = "export the model with approximate GELU",
       .violation =
           [](const Node& node) { return finding_when(!node.options.flag("approximate"), "it is the exact one"); }},
  };
}

}  // namespace

std::vector<Rule> tim_vx_rules() {
  VxRules rules;
  for (const auto group :
       {vx_tensor_rules, vx_constant_rules, vx_type_rules, vx_parameter_rules, vx_mistranslation_rules})
    std::ranges::move(group(), std::back_inserter(rules));
  return rules;
}

}  // namespace opfit::targets
