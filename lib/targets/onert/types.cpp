#include <algorithm>

#include "ops/operators.hpp"
#include "targets/onert/onert.hpp"
#include "targets/rules.hpp"
#include "transforms/lower/quantized/tiny_multipliers.hpp"

namespace opfit::targets::nnfw {
namespace {

using enum fb::BuiltinOperator;

Finding mixed_weights(const Node& node) {
  const DType weights = weights_of(node)->dtype();
  return finding_when(weights != node.input()->dtype(), "the input is ", node.input()->dtype(), " and the weights are ",
                      weights);
}

Finding unsupported_quantize(const Node& node) {
  const DType from = node.input()->dtype();
  const DType to = node.output()->dtype();
  return finding_when(to != (from == DType::UINT8 ? DType::INT8 : DType::UINT8), "it is from ", from, " to ", to);
}

Finding several_scales(const Node& node) {
  const bool is_convolution = node.op == CONV_2D || node.op == DEPTHWISE_CONV_2D;
  return find_in_operands(node, [&](const Tensor& tensor) {
    const bool is_data = &tensor == node.optional_input(0) || tensor.producer() == &node;
    return finding_when(tensor.type.is_quantized() && tensor.quant().is_per_channel() && (is_data || !is_convolution),
                        "has ", tensor.quant().scales.size(), " scales");
  });
}

Finding unequal_scales(const Node& node) {
  const bool compares = node.output()->dtype() == DType::BOOL;
  if (bit_width(node.input()->dtype()) != 8 || (node.op == CONCATENATION && node.input()->dtype() == DType::UINT8))
    return std::nullopt;
  return find_in_operands(node, [&](const Tensor& tensor) {
    return finding_when(tensor.dtype() == node.input()->dtype() && tensor.quant() != node.input()->quant() &&
                            !(compares && &tensor == node.output()),
                        "has ", tensor.quant(), ", and the first input has ", node.input()->quant());
  });
}

// The loader gives a uint8 tensor that CAST touches another type, which only CAST and RESHAPE accept.
Finding cast_of_shared_bytes(const Node& node) {
  if (node.output()->dtype() == DType::INT8) return "the result is int8";
  const auto accepts = [](const Node* other) { return other == nullptr || other->op == CAST || other->op == RESHAPE; };
  return find_in_operands(node, [&](const Tensor& tensor) {
    return finding_when(tensor.dtype() == DType::UINT8 &&
                            !(accepts(tensor.producer()) && std::ranges::all_of(tensor.uses(), accepts, &Use::node)),
                        "is uint8, and another operator uses it");
  });
}

}  // namespace

bool knows_type(DType dtype) {
  return is_among(dtype, {DType::FLOAT32, DType::UINT8, DType::INT8, DType::INT32, DType::INT64, DType::BOOL});
}

std::vector<Rule> type_rules() {
  using enum FailureMode;
  return {
      rule("dynamic-range", {CONV_2D, DEPTHWISE_CONV_2D, FULLY_CONNECTED, BATCH_MATMUL},
           "the weights must have the input's type", mixed_weights),
      rule("quantize-types", {QUANTIZE}, "it must convert float32 or int8 to uint8, or uint8 to int8",
           unsupported_quantize),
      rule("per-tensor", {}, "only a convolution's filter and bias may be quantised per channel", several_scales),
      rule("same-scale",
           {CONCATENATION, PAD, PADV2, MAXIMUM, MINIMUM, EQUAL, NOT_EQUAL, LESS, LESS_EQUAL, GREATER, GREATER_EQUAL},
           "8-bit operands must have one scale and zero point, except in a uint8 CONCATENATION", unequal_scales),
      rule("tiny-multiplier", {CONV_2D, DEPTHWISE_CONV_2D, FULLY_CONNECTED, ADD, SUB, MUL, QUANTIZE}, wrong_results,
           "the scales of 8-bit operands must not give a multiplier below 2^-32",
           [](const Node& node) {
             const std::optional<double> multiplier = transforms::tiny_multiplier_of(node);
             return finding_when(multiplier.has_value(), "one is ", static_cast<float>(multiplier.value_or(0)));
           }),
      rule("cast-bytes", {CAST}, "the result must not be int8, and only CAST and RESHAPE may use a uint8 operand",
           cast_of_shared_bytes)};
}

}  // namespace opfit::targets::nnfw
