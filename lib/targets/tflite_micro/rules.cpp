#include "targets/rules.hpp"

#include <algorithm>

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

Finding padded_int8_blocks(const Node& node) {
  if (node.input()->dtype() != DType::INT8 || node.output()->quant().zero_point() == 0) return std::nullopt;
  return finding_when(node.output()->shape().elements() != node.input()->shape().elements(), "the zero point is ",
                      node.output()->quant().zero_point());
}

Finding growing_loop_variable(const Node& node) {
  for (size_t i = 0; i < std::min(node.inputs().size(), node.outputs().size()); ++i)
    if (node.input(i)->shape() != node.output(i)->shape())
      return cat(in_quotes(node.input(i)->name), " goes from ", node.input(i)->shape(), " to ",
                 node.output(i)->shape());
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
       .must = "int8 data may be padded only if its zero point is 0",
       .harm = Harm::wrong_results,
       .violation = padded_int8_blocks},
      {.id = "fixed-loop-shapes",
       .ops = {Op::WHILE},
       .must = "loop variables must keep their shapes",
       .violation = growing_loop_variable}};
}

}  // namespace
}  // namespace micro

Backend tflite_micro_backend() {
  return {.rules = micro::coded_rules(), .model_rules = {computed_outputs()}, .footprint = micro::footprint_of};
}

}  // namespace opfit::targets
