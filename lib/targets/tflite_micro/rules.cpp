#include "targets/rules.hpp"

#include <algorithm>
#include <set>

#include "ops/operators.hpp"
#include "targets/tflite_micro/tflite_micro.hpp"

namespace opfit::targets {
namespace micro {
namespace {

Finding stray_channel_scales(const Node& node) {
  const bool takes_them = node.op == Op::CONV_2D || node.op == Op::DEPTHWISE_CONV_2D || node.op == Op::TRANSPOSE_CONV ||
                          node.op == Op::FULLY_CONNECTED;
  return find_in_operands(node, [&](const Tensor& tensor) {
    const bool is_data = !takes_them || &tensor == data_of(node) || tensor.producer() == &node;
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
  if (!node.options.has("max_classes_per_detection")) return std::nullopt;
  const int64_t classes = node.options.integer("max_classes_per_detection");
  return finding_when(classes != 1, "it is ", classes);
}

Finding growing_loop_variable(const Node& node) {
  for (size_t i = 0; i < std::min(node.inputs().size(), node.outputs().size()); ++i)
    if (node.input(i)->shape() != node.output(i)->shape())
      return cat(in_quotes(node.input(i)->name), " goes from ", node.input(i)->shape(), " to ",
                 node.output(i)->shape());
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

std::vector<Rule> coded_rules() {
  return {
      {.id = "per-tensor",
       .must = "only the weights and bias of a convolution or FULLY_CONNECTED may be quantised per channel",
       .violation = stray_channel_scales},
      {.id = "output-scale",
       .ops = {Op::LOGISTIC, Op::TANH},
       .must = "an int8 result must have the standard scale: 1/256 from -128 for LOGISTIC, and 1/128 from 0 for TANH",
       .violation = unusual_output_scale},
      {.id = "block-padding",
       .ops = {Op::SPACE_TO_BATCH_ND},
       .must = "the paddings must be 0",
       .harm = Harm::wrong_results,
       .violation = padded_blocks},
      {.id = "one-class",
       .ops = {Op::CUSTOM},
       .must = "max_classes_per_detection must be 1",
       .harm = Harm::wrong_results,
       .violation = several_classes},
      {.id = "fixed-loop-shapes",
       .ops = {Op::WHILE},
       .must = "loop variables must keep their shapes",
       .violation = growing_loop_variable}};
}

}  // namespace
}  // namespace micro

Backend tflite_micro_backend() {
  return {.rules = micro::coded_rules(),
          .model_rules = {{.id = "one-entry-point",
                           .must = "there must be only one signature; choose it with --signature",
                           .violation = micro::uncalled_subgraph}},
          .footprint = micro::footprint_of};
}

}  // namespace opfit::targets
