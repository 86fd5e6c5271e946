#include "targets/rules.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "ops/operators.hpp"
#include "targets/tflite_micro/custom_kernels.hpp"
#include "targets/tflite_micro/offline_plan.hpp"
#include "targets/tflite_micro/tflite_micro.hpp"

namespace opfit::targets {
namespace micro {
namespace {

Finding stray_channel_scales(const Node& node) {
  if (node.op == Op::CUSTOM) return std::nullopt;  // TFLM_DECODE gives weights
  const bool takes_them =
      is_among(node.op, {Op::CONV_2D, Op::DEPTHWISE_CONV_2D, Op::TRANSPOSE_CONV, Op::FULLY_CONNECTED});
  return find_in_operands(node, [&](const Tensor& tensor) {
    const bool is_data = !takes_them || &tensor == node.input(In::data) || tensor.producer() == &node;
    return finding_when(is_data && tensor.type.is_quantized() && tensor.quant().is_per_channel(), "is per channel");
  });
}

Finding unusual_output_scale(const Node& node) {
  const Quantization usual =
      node.op == Op::TANH ? Quantization::per_tensor(1.0F / 128, 0) : Quantization::per_tensor(1.0F / 256, -128);
  return finding_when(node.output()->dtype() == DType::INT8 && node.output()->quant() != usual, "it has ",
                      node.output()->quant());
}

// The kernel never sets the value that it pads with.
Finding padded_blocks(const Node& node) {
  return finding_when(node.output()->shape().elements() != node.input()->shape().elements(), "it is padded");
}

Finding several_classes(const Node& node) {
  if (!node.options.has(opt::max_classes_per_detection)) return std::nullopt;
  const int64_t classes = node.options[opt::max_classes_per_detection];
  return finding_when(classes != 1, "it is ", classes);
}

Finding growing_loop_variable(const Node& node) {
  for (size_t i = 0; i < std::min(node.inputs().size(), node.outputs().size()); ++i)
    if (node.input(i)->shape() != node.output(i)->shape())
      return cat(in_quotes(node.input(i)->name), " goes from ", node.input(i)->shape(), " to ",
                 node.output(i)->shape());
  return std::nullopt;
}

// The kernel adds up a row's exponentials in fixed point, each at most 1. It aborts when the sum reaches 512 for an
// int8 result, and the sum wraps at 8,192. Equal logits reach that bound, whatever their scale.
Finding long_softmax_row(const Node& node) {
  const Dim length = node.input()->shape().back(), limit = node.output()->dtype() == DType::INT8 ? 512 : 8192;
  return finding_when(node.input()->dtype() == DType::INT8 && length >= limit, "it has ", length);
}

Finding int4_channel_scales(const Node& node) {
  return finding_when(
      node.input(In::weights)->dtype() == DType::INT4 && node.input(In::weights)->quant().is_per_channel(),
      "they have ", node.input(In::weights)->quant().scales.size());
}

// With int16 data, the kernel reads an int32 bias as int64.
Finding int32_bias_on_int16(const Node& node) {
  const Tensor* bias = node.optional_input(In::bias);
  return finding_when(node.input(In::data)->dtype() == DType::INT16 && bias != nullptr && bias->dtype() == DType::INT32,
                      "it is");
}

// The kernel never reads the operand that gives the output's shape.
Finding stale_transposed_shape(const Node& node) {
  const Shape& filter = node.input(In::weights)->shape();
  const Shape& result = node.output()->shape();
  const Shape input = window_of(node).output_shape(result[0], filter[3]);
  return finding_when(input != node.input(In::data)->shape() || result[3] != filter[0], "it maps ",
                      node.input(In::data)->shape(), " to ", result);
}

Finding odd_svdf_operands(const Node& node) {
  const Tensor* time = node.input(In::time_weights);
  const Tensor* bias = node.optional_input(In::bias);
  const Tensor* state = node.input(In::state);
  const bool is_float = node.input()->dtype() == DType::FLOAT32;
  if (bias == nullptr) return "it has no bias";
  const Type expected{
      is_float ? DType::FLOAT32 : time->dtype(), {node.input()->shape()[0], time->shape().elements()}, state->quant()};
  if (!state->is_variable || state->type != expected)
    return cat("the state is ", state->is_variable ? cat(state->type) : "not a variable");
  if (time->dtype() != node.input(In::weights)->dtype() && (is_float || time->dtype() != DType::INT16))
    return cat("the time weights are ", time->dtype());
  if (bias->dtype() != (is_float ? DType::FLOAT32 : DType::INT32)) return cat("the bias is ", bias->dtype());
  return finding_when(
      !is_float && std::abs(bias->quant().scale() - state->quant().scale() * time->quant().scale()) >= 1e-5F,
      "the bias has scale ", bias->quant().scale());
}

Finding stale_offline_plan(const Model& model) {
  try {
    read_offline_plan(model);
  } catch (const Error& error) {
    return error.what();
  }
  return std::nullopt;
}

// The memory planner crashes on tensors whose lifetime it never saw.
Finding uncalled_subgraph(const Model& model) {
  std::set<size_t> called{0};
  for (const Graph& graph : model.subgraphs)
    for (const Node& node : graph.nodes())
      for (const size_t index : ops::called_subgraphs(node)) called.insert(index);
  for (size_t i = 0; i < model.subgraphs.size(); ++i)
    if (!called.contains(i) && !model.subgraphs[i].nodes().empty()) return cat("nothing calls subgraph ", i);
  return std::nullopt;
}

// Vela writes an empty tensor for the weights of a model that has none.
Rule no_empty_tensors_but_velas() {
  const std::vector<Rule> common = common_rules();
  Rule rule = *std::ranges::find(common, "not-empty", &Rule::id);
  rule.violation = [check = rule.violation](const Node& node) {
    return node.op == Op::CUSTOM && node.custom->name == "ethos-u" ? std::nullopt : check(node);
  };
  return rule;
}

std::vector<Rule> coded_rules() {
  using enum FailureMode;
  return {no_empty_tensors_but_velas(),
          rule("per-tensor", {},
               "only the weights and bias of a convolution or FULLY_CONNECTED may be quantised per channel",
               stray_channel_scales),
          rule("output-scale", {Op::LOGISTIC, Op::TANH},
               "an int8 result must have the standard scale: 1/256 from -128 for LOGISTIC, and 1/128 from 0 for TANH",
               unusual_output_scale),
          rule("block-padding", {Op::SPACE_TO_BATCH_ND}, wrong_results, "the paddings must be 0", padded_blocks),
          rule("one-class", {Op::CUSTOM}, wrong_results, "max_classes_per_detection must be 1", several_classes),
          rule("custom-operands", {Op::CUSTOM},
               "a custom operator must have the operands and options that its kernel takes", custom_kernel_mismatch),
          rule("softmax-length", {Op::SOFTMAX},
               "an int8 row must have fewer than 512 values, or 8,192 for an int16 result, or nearly equal ones abort "
               "the program",
               long_softmax_row),
          rule("int4-scale", {Op::FULLY_CONNECTED}, "int4 weights must have one scale", int4_channel_scales),
          rule("int16-bias", {Op::TRANSPOSE_CONV}, wrong_results, "on int16 data, the bias must not be int32",
               int32_bias_on_int16),
          rule("stored-result-shape", {Op::TRANSPOSE_CONV}, "the stored shape of the result must suit the input",
               stale_transposed_shape)
              .with_remedy("fix the inputs' shapes with --input-shape", "input-shape"),
          rule("svdf-operands", {Op::SVDF},
               "it must have a bias, a state of rank 2 with the type of its time weights, and in int8 the product of "
               "their scales as the bias's",
               odd_svdf_operands),
          rule("fixed-loop-shapes", {Op::WHILE}, "loop variables must keep their shapes", growing_loop_variable)};
}

}  // namespace
}  // namespace micro

Backend tflite_micro_backend() {
  return {.rules = micro::coded_rules(),
          .model_rules = {{.id = "one-entry-point",
                           .must = "there must be only one signature; choose it with --signature",
                           .violation = micro::uncalled_subgraph},
                          {.id = "offline-plan",
                           .must = "an OfflineMemoryAllocation entry must give an offset for each tensor",
                           .violation = micro::stale_offline_plan}},
          .footprint = micro::footprint_of,
          .fit_arena = micro::fit_arena,
          .place_tensors = micro::place_tensors};
}

}  // namespace opfit::targets
