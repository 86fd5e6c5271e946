#include "targets/rules.hpp"

#include <algorithm>

#include "ops/nn/lstm.hpp"
#include "targets/tim_vx/tim_vx.hpp"
#include "transforms/workarounds/read_outputs.hpp"

namespace opfit::targets {
namespace {

using VxRules = std::vector<Rule>;

bool holds_bytes(const Tensor* tensor) { return is_among(tensor->dtype(), {DType::INT8, DType::UINT8}); }

VxRules vx_tensor_rules() {
  using enum fb::BuiltinOperator;
  using enum FailureMode;
  return {
      rule("long-axis", {}, "an input's dimensions after the first must be at most 65,535",
           [](const Node& node) -> Finding {
             for (const Tensor* input : node.inputs())
               if (input != nullptr && input->rank() > 1 && std::ranges::max(input->shape().without(0)) > 65535)
                 return cat(in_quotes(input->name), " has shape ", input->shape());
             return std::nullopt;
           }),
      rule("result-rank", {}, fails_to_load, "the rank must not rise above 6, since the delegate tests only the inputs",
           [](const Node& node) {
             const auto is_too_high = [](const Tensor* tensor) { return tensor != nullptr && tensor->rank() > 6; };
             return finding_when(
                 std::ranges::any_of(node.outputs(), is_too_high) && std::ranges::none_of(node.inputs(), is_too_high),
                 "it does");
           }),
      rule("long-search", {ARG_MAX, ARG_MIN}, wrong_results, "the axis that is searched must be at most 65,535 long",
           [](const Node& node) -> Finding {
             const Shape& shape = node.input()->shape();
             for (const int axis : constant_axes(node))
               if (shape[axis] > 65535) return cat("it is ", shape[axis]);
             return std::nullopt;
           }),
  };
}

VxRules vx_type_rules() {
  using enum fb::BuiltinOperator;
  return {
      rule("weight-type",
           {CONV_2D, DEPTHWISE_CONV_2D, TRANSPOSE_CONV, CONV_3D, FULLY_CONNECTED, BATCH_MATMUL,
            UNIDIRECTIONAL_SEQUENCE_LSTM},
           "the weights must have the input's type",
           [](const Node& node) {
             // An LSTM may lack its input gate, but not its forget gate.
             const DType weights =
                 (node.op == UNIDIRECTIONAL_SEQUENCE_LSTM ? node.input(ops::lstm_operand::from_input + 1)
                                                          : weights_of(node))
                     ->dtype();
             return finding_when(weights != node.input(In::data)->dtype(), "they are ", weights, " for ",
                                 node.input(In::data)->dtype());
           })
          .with_remedy("export the model in float, or fully quantised to 8 bits"),
      rule("quantised-bytes",
           {SPLIT, SPLIT_V, RESIZE_BILINEAR, RESIZE_NEAREST_NEIGHBOR, SPACE_TO_DEPTH, DEPTH_TO_SPACE},
           "8-bit data must be quantised",
           [](const Node& node) {
             const Tensor* data = node.input(In::data);
             return finding_when(holds_bytes(data) && data->quant().empty(), in_quotes(data->name), " is plain ",
                                 data->dtype());
           }),
      rule("gelu-form", {GELU},
           "GELU must be the approximate one, which the delegate always builds, unless its 8-bit steps hide the "
           "difference",
           [](const Node& node) {
             constexpr float finest_scale = 0.002F;  // the two forms differ by less than a quarter of this
             const bool is_coarse = holds_bytes(node.output()) && node.output()->quant().scale() >= finest_scale;
             return finding_when(!node.options[opt::approximate] && !is_coarse, "it is the exact one");
           })
          .with_remedy("export the model with approximate GELU"),
  };
}

// What the delegate refuses for its parameters.
VxRules vx_parameter_rules() {
  using enum fb::BuiltinOperator;
  return {
      rule("int32-activation", {ADD, SUB, MUL, DIV}, "an int32 result must not have a fused RELU_N1_TO_1",
           [](const Node& node) {
             return finding_when(
                 node.output()->dtype() == DType::INT32 && node.options.activation() == Activation::RELU_N1_TO_1,
                 "it has");
           }),
      rule("grouped-batch", {CONV_2D}, "a grouped convolution must have a batch of 1",
           [](const Node& node) {
             const Shape& input = node.input()->shape();
             return finding_when(input[0] != 1 && input[3] != node.input(In::weights)->shape()[3], "it is ", input[0]);
           }),
      rule("one-adjoint", {BATCH_MATMUL}, "at most one operand may be adjoint",
           [](const Node& node) {
             return finding_when(node.options[opt::adj_x] && node.options[opt::adj_y], "both are");
           }),
      rule("slice-batch", {SLICE}, "from rank 4 up, dimension 0 must stay whole",
           [](const Node& node) {
             const Shape& input = node.input()->shape();
             const Shape& output = node.output()->shape();
             return finding_when(input.rank() >= 4 && output.rank() >= 4 && input[0] != output[0], "it cuts ", input,
                                 " to ", output);
           }),
      rule("equal-ranks", {SELECT, SELECT_V2}, "the first two operands must have the same rank",
           [](const Node& node) {
             return finding_when(node.input(In::condition)->rank() != node.input(In::data)->rank(), "they have ranks ",
                                 node.input(In::condition)->rank(), " and ", node.input(In::data)->rank());
           }),
  };
}

Finding misread_slice(const Node& node) {
  if (node.options[opt::offset]) return "the ends are offsets";
  for (const int64_t stride : constant_values(node, In::strides))
    if (stride < 0) return cat("a stride is ", stride);
  auto masked = static_cast<uint64_t>(node.options[opt::begin_mask]);
  int axis = 0;
  for (const int64_t begin : constant_values(node, In::begin)) {
    const bool is_below_range = axis < node.input()->rank() && begin < -node.input()->shape()[axis];
    if ((begin == -1 || is_below_range) && (masked & 1U) == 0) return cat("a begin is ", begin);
    masked >>= 1U;
    ++axis;
  }
  return std::nullopt;
}

Finding misread_sizes(const Node& node) {
  const std::vector<int64_t> sizes = constant_values(node, In::sizes);
  const auto open = std::ranges::find(sizes, -1);
  return finding_when(sizes.end() - open > 1, "they are ", join(sizes));
}

// The delegate reads negative padding as unsigned. A padding of -1 is safe, since it goes at the end.
Finding output_beyond_reach(const Node& node) {
  const Shape input = node.input(In::data)->shape().widened(4);
  const Shape filter = node.input(In::weights)->shape().widened(4);
  const Shape output = node.output()->shape().widened(4);
  for (const int axis : {1, 2}) {
    const Dim stride = node.options[axis == 1 ? opt::stride_h : opt::stride_w];
    const Dim reach = checked_add(checked_mul(stride, input[axis] - 1), filter[axis]);
    if (output[axis] - 1 > reach)
      return cat("dimension ", axis, " is ", output[axis], ", and the windows reach ", reach);
  }
  return std::nullopt;
}

// What the delegate accepts, and then computes wrongly.
VxRules vx_mistranslation_rules() {
  using enum fb::BuiltinOperator;
  return {
      rule("same-scale", {RESHAPE}, "the input and the result must have the same scale and zero point",
           [](const Node& node) {
             return finding_when(node.input()->quant() != node.output()->quant() && holds_bytes(node.input()),
                                 "they have ", node.input()->quant(), " and ", node.output()->quant());
           }),
      rule("deconv-reach", {TRANSPOSE_CONV}, "the output must end at most one pixel beyond the last window",
           output_beyond_reach),
      rule("split-sizes", {SPLIT_V}, "only the last size may be -1", misread_sizes),
      rule("slice-forwards", {STRIDED_SLICE},
           "strides must be positive, no begin may be -1 or before the axis, and ends must not be offsets",
           misread_slice),
      rule("one-hot-axis", {ONE_HOT}, "the new axis must be the first or the last",
           [](const Node& node) {
             const int axis = node.output()->shape().axis(node.options[opt::axis]);
             return finding_when(axis > 0 && axis < node.input()->rank(), "it is axis ", axis);
           }),
      rule("permutation", {TRANSPOSE}, "the permutation must have no negative axis",
           [](const Node& node) {
             const std::vector<int64_t> order = constant_values(node, In::permutation);
             return finding_when(!order.empty() && std::ranges::min(order) < 0, "it is ", join(order));
           }),
  };
}

// The delegate treats a type that it does not know as float32, except in some CASTs.
bool misreads_type(const Node& node) {
  const auto has = [&](std::initializer_list<DType> types) {
    return find_in_operands(node,
                            [&](const Tensor& tensor) { return finding_when(is_among(tensor.dtype(), types), ""); })
        .has_value();
  };
  if (has({DType::COMPLEX64, DType::UINT32, DType::UINT16})) return node.op != Op::CAST;
  return has({DType::FLOAT64, DType::COMPLEX128, DType::UINT64});
}

bool vx_computes_wrongly(const Node& node, std::string_view rule) {
  return rule == "depth-multiplier" || (rule == "type" && misreads_type(node)) ||
         (rule == "weight-type" && node.op == Op::TRANSPOSE_CONV);
}

}  // namespace

Backend tim_vx_backend() {
  Backend backend{.rules = tim_vx_observed_rules(),
                  .model_rules = {no_read_output()},
                  .workaround = transforms::copy_read_outputs,
                  .call = tim_vx_call,
                  .note = tim_vx_note,
                  .computes_wrongly = vx_computes_wrongly};
  for (const auto group : {tim_vx_graph_rules, vx_tensor_rules, vx_type_rules, vx_parameter_rules})
    std::ranges::move(group(), std::back_inserter(backend.rules));
  for (Rule& rule : vx_mistranslation_rules())
    backend.rules.emplace_back(std::move(rule)).failure = FailureMode::wrong_results;
  return backend;
}

}  // namespace opfit::targets
