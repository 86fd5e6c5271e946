#include "targets/rules.hpp"

#include <algorithm>

#include "targets/tim_vx/tim_vx.hpp"
#include "transforms/workarounds/read_outputs.hpp"

namespace opfit::targets {
namespace {

using VxRules = std::vector<Rule>;

bool has_type_among(const Tensor* tensor, std::initializer_list<DType> types) {
  return std::ranges::count(types, tensor->dtype()) > 0;
}

bool holds_bytes(const Tensor* tensor) { return has_type_among(tensor, {DType::INT8, DType::UINT8}); }

// Empty for a computed operand, which another rule reports.
std::vector<int64_t> vx_integers(const Node& node, size_t operand) {
  const Tensor* tensor = node.input(operand);
  return tensor->is_plain_constant() ? tensor->value().integers() : std::vector<int64_t>();
}

VxRules vx_tensor_rules() {
  using enum fb::BuiltinOperator;
  return {
      {.id = "long-axis",
       .must = "an input's dimensions after the first must be at most 65,535",
       .violation = [](const Node& node) -> Finding {
         for (const Tensor* input : node.inputs())
           if (input != nullptr && input->rank() > 1 && std::ranges::max(input->shape().without(0)) > 65535)
             return cat(in_quotes(input->name), " has shape ", input->shape());
         return std::nullopt;
       }},
      {.id = "result-rank",
       .must = "the rank must not rise above 6, since the delegate tests only the inputs",
       .harm = FailureMode::fails_to_load,
       .violation =
           [](const Node& node) {
             const auto is_too_high = [](const Tensor* tensor) { return tensor != nullptr && tensor->rank() > 6; };
             return finding_when(
                 std::ranges::any_of(node.outputs(), is_too_high) && std::ranges::none_of(node.inputs(), is_too_high),
                 "it does");
           }},
      {.id = "long-search",
       .ops = {ARG_MAX, ARG_MIN},
       .must = "the axis that is searched must be at most 65,535 long",
       .harm = FailureMode::wrong_results,
       .violation = [](const Node& node) -> Finding {
         const Shape& shape = node.input()->shape();
         for (const int64_t axis : vx_integers(node, 1))
           if (shape[shape.axis(axis)] > 65535) return cat("it is ", shape[shape.axis(axis)]);
         return std::nullopt;
       }},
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
      {.id = "quantised-bytes",
       .ops = {SPLIT, SPLIT_V, RESIZE_BILINEAR, RESIZE_NEAREST_NEIGHBOR, SPACE_TO_DEPTH, DEPTH_TO_SPACE},
       .must = "8-bit data must be quantised",
       .violation =
           [](const Node& node) {
             const Tensor* data = data_of(node);
             return finding_when(holds_bytes(data) && data->quant().empty(), in_quotes(data->name), " is plain ",
                                 data->dtype());
           }},
      {.id = "gelu-form",
       .ops = {GELU},
       .must = "GELU must be the approximate one, which the delegate always builds, unless its 8-bit steps hide the "
               "difference",
       .remedy = "export the model with approximate GELU",
       .violation =
           [](const Node& node) {
             constexpr float finest_scale = 0.002F;  // the two forms differ by less than a quarter of this
             const bool is_coarse = holds_bytes(node.output()) && node.output()->quant().scale() >= finest_scale;
             return finding_when(!node.options[opt::approximate] && !is_coarse, "it is the exact one");
           }},
  };
}

// What the delegate refuses for its parameters.
VxRules vx_parameter_rules() {
  using enum fb::BuiltinOperator;
  return {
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
      {.id = "one-adjoint",
       .ops = {BATCH_MATMUL},
       .must = "at most one operand may be adjoint",
       .violation =
           [](const Node& node) {
             return finding_when(node.options[opt::adj_x] && node.options[opt::adj_y], "both are");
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
      {.id = "equal-ranks",
       .ops = {SELECT, SELECT_V2},
       .must = "the first two operands must have the same rank",
       .violation =
           [](const Node& node) {
             return finding_when(node.input(0)->rank() != node.input(1)->rank(), "they have ranks ",
                                 node.input(0)->rank(), " and ", node.input(1)->rank());
           }},
  };
}

Finding misread_slice(const Node& node) {
  if (node.options[opt::offset]) return "the ends are offsets";
  for (const int64_t stride : vx_integers(node, 3))
    if (stride < 0) return cat("a stride is ", stride);
  auto masked = static_cast<uint64_t>(node.options[opt::begin_mask]);
  int axis = 0;
  for (const int64_t begin : vx_integers(node, 1)) {
    const bool is_below_range = axis < node.input()->rank() && begin < -node.input()->shape()[axis];
    if ((begin == -1 || is_below_range) && (masked & 1U) == 0) return cat("a begin is ", begin);
    masked >>= 1U;
    ++axis;
  }
  return std::nullopt;
}

Finding misread_sizes(const Node& node) {
  const std::vector<int64_t> sizes = vx_integers(node, 1);
  const auto open = std::ranges::find(sizes, -1);
  return finding_when(sizes.end() - open > 1, "they are ", join(sizes));
}

// The delegate takes the padding for an unsigned number. A single pixel goes at the end, where that does no harm.
Finding output_beyond_reach(const Node& node) {
  const Shape input = node.input(2)->shape().widened(4);
  const Shape filter = node.input(1)->shape().widened(4);
  const Shape output = node.output()->shape().widened(4);
  for (const int axis : {1, 2}) {
    const Dim stride = node.options[axis == 1 ? opt::stride_h : opt::stride_w];
    const Dim reach = checked_add(checked_mul(stride, input[axis] - 1), filter[axis]);
    if (output[axis] - 1 > reach)
      return cat("dimension ", axis, " is ", output[axis], ", and the windows reach ", reach);
  }
  return std::nullopt;
}

// What the delegate accepts, and then gets wrong without a word.
VxRules vx_mistranslation_rules() {
  using enum fb::BuiltinOperator;
  return {
      {.id = "same-scale",
       .ops = {RESHAPE},
       .must = "the input and the result must have the same scale and zero point",
       .violation =
           [](const Node& node) {
             return finding_when(node.input()->quant() != node.output()->quant() && holds_bytes(node.input()),
                                 "they have ", node.input()->quant(), " and ", node.output()->quant());
           }},
      {.id = "deconv-reach",
       .ops = {TRANSPOSE_CONV},
       .must = "the output must end at most one pixel beyond the last window",
       .violation = output_beyond_reach},
      {.id = "split-sizes", .ops = {SPLIT_V}, .must = "only the last size may be -1", .violation = misread_sizes},
      {.id = "slice-forwards",
       .ops = {STRIDED_SLICE},
       .must = "strides must be positive, no begin may be -1 or before the axis, and ends must not be offsets",
       .violation = misread_slice},
      {.id = "one-hot-axis",
       .ops = {ONE_HOT},
       .must = "the new axis must be the first or the last",
       .violation =
           [](const Node& node) {
             const int axis = node.output()->shape().axis(node.options[opt::axis]);
             return finding_when(axis > 0 && axis < node.input()->rank(), "it is axis ", axis);
           }},
      {.id = "permutation",
       .ops = {TRANSPOSE},
       .must = "the permutation must have no negative axis",
       .violation =
           [](const Node& node) {
             const std::vector<int64_t> order = vx_integers(node, 1);
             return finding_when(!order.empty() && std::ranges::min(order) < 0, "it is ", join(order));
           }},
  };
}

// The delegate takes a type that it does not know for float32, except in some CASTs.
bool misreads_type(const Node& node) {
  const auto has = [&](std::initializer_list<DType> types) {
    return find_in_operands(node,
                            [&](const Tensor& tensor) { return finding_when(has_type_among(&tensor, types), ""); })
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
                  .remark = tim_vx_remark,
                  .computes_wrongly = vx_computes_wrongly};
  for (const auto group : {tim_vx_graph_rules, vx_tensor_rules, vx_type_rules, vx_parameter_rules})
    std::ranges::move(group(), std::back_inserter(backend.rules));
  for (Rule& rule : vx_mistranslation_rules())
    backend.rules.emplace_back(std::move(rule)).harm = FailureMode::wrong_results;
  return backend;
}

}  // namespace opfit::targets
