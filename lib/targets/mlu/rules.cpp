#include "targets/rules.hpp"

#include <algorithm>

#include "ops/inference.hpp"
#include "ops/operators.hpp"
#include "targets/mlu/mlu.hpp"

namespace opfit::targets::cnml {
namespace {

using enum fb::BuiltinOperator;

Finding find_in_data(const Node& node, Finding (*inspect)(const Tensor&)) {
  return find_in(node.op == ARG_MAX ? ops::value_inputs(node) : data_operands(node), inspect);
}

Finding unless_device_float(const Tensor& tensor) {
  if (tensor.dtype() == DType::FLOAT32 || tensor.dtype() == DType::FLOAT16) return std::nullopt;
  return cat("is ", tensor.dtype());
}

// A RESHAPE at the model's edge is exempt: the application can bind the same bytes with the shape of lower rank.
Finding too_many_axes(const Node& node) {
  return find_in_operands(node, [&](const Tensor& tensor) -> Finding {
    const bool is_edge = &tensor == node.output() ? tensor.is_exposed() : tensor.is_input();
    if (tensor.rank() <= highest_rank || (node.op == RESHAPE && is_edge)) return std::nullopt;
    return cat("has rank ", tensor.rank());
  });
}

Finding quantised_data(const Node& node) {
  return find_in_data(node, [](const Tensor& tensor) -> Finding {
    if (!tensor.type.is_quantized()) return std::nullopt;
    return cat("is ", tensor.dtype(), " with ", tensor.quant());
  });
}

Finding integer_data(const Node& node) {
  return find_in_data(
      node, [](const Tensor& tensor) { return tensor.type.is_quantized() ? Finding{} : unless_device_float(tensor); });
}

Finding integer_weights(const Node& node) {
  if (node.input()->type.is_quantized()) return std::nullopt;  // the rule `quantised` reports it
  return find_in({node.input(In::weights), node.optional_input(In::bias)}, unless_device_float);
}

Finding constant_data(const Node& node) {
  return find_in(node.op == ADD || node.op == MUL ? Tensors{node.input()} : ops::value_inputs(node),
                 [](const Tensor& tensor) { return tensor.is_constant() ? Finding{"is constant"} : std::nullopt; });
}

Finding wide_parameters(const Node& node) {
  return find_in(parameters_of(node),
                 [](const Tensor& x) { return finding_when(x.dtype() == DType::INT64, "is int64"); });
}

Finding first_operand_broadcasts(const Node& node) {
  if (node.input()->shape() == node.output()->shape()) return std::nullopt;
  return cat("it is ", node.input()->shape(), " and the result is ", node.output()->shape());
}

Finding unequal_ranks(const Node& node) {
  const Tensor& second = *node.input(In::rhs);
  if (node.input()->rank() == second.rank() || (second.is_constant() && second.rank() <= 1)) return std::nullopt;
  return cat("they are ", node.input()->rank(), " and ", second.rank());
}

Finding uneven_padding(const Node& node) {
  if (!has_known_input_shapes(node)) return std::nullopt;
  const auto [rows, columns] = window_of(node);
  if (rows.pad_before == rows.pad_after && columns.pad_before == columns.pad_after) return std::nullopt;
  return cat("it is ", rows.pad_before, " at the top, ", rows.pad_after, " at the bottom, ", columns.pad_before,
             " on the left and ", columns.pad_after, " on the right");
}

Finding odd_matrix_product(const Node& node) {
  if (node.options[opt::weights_format] != fb::FullyConnectedOptionsWeightsFormat::DEFAULT)
    return "the weights are shuffled";
  const Shape& x = node.input()->shape();
  const Shape& weights = node.input(In::weights)->shape();
  if (x.rank() >= 2 && weights.rank() == 2 && weights[1] == (x.rank() == 4 ? x.elements(1, 4) : x.back()))
    return std::nullopt;
  return cat("the input is ", x, " and the weights are ", weights);
}

Finding long_strides(const Node& node) {
  const std::vector<int64_t> strides = constant_values(node, In::strides);
  return finding_when(std::ranges::count(strides, 1) != std::ssize(strides), "they are ", join(strides));
}

Finding negative_axis(const Node& node) {
  if (!node.input(In::axes)->is_plain_constant()) return std::nullopt;
  const int64_t axis = node.input(In::axes)->value().integer();
  return axis < 0 ? Finding{cat("it is ", axis)} : std::nullopt;
}

}  // namespace

std::vector<Rule> rules() {
  const std::vector<Op> weighted{CONV_2D, DEPTHWISE_CONV_2D, FULLY_CONNECTED};
  return {
      rule("rank", {},
           "the rank must be at most 4, except where RESHAPE reads an input or writes an output of the model",
           too_many_axes),
      rule("quantised", {}, "activations must not be quantised", quantised_data)
          .with_remedy("convert the float model that this one was quantised from; the device quantises in its own way"),
      rule("float-data", {}, "data must be float32 or float16", integer_data),
      rule("computed-data", {}, "data must not be constant, except as the second operand of ADD or MUL", constant_data),
      rule("int32-parameters", {}, "axes, sizes and bounds must be int32", wide_parameters),
      rule("float-weights", weighted, "the weights and the bias must be float", integer_weights)
          .with_remedy("convert the model as it was before its weights were quantised"),
      rule("symmetric-padding", {CONV_2D, DEPTHWISE_CONV_2D}, "the padding must be the same on opposite sides",
           uneven_padding),
      rule("matrix-rows", {FULLY_CONNECTED},
           "plain weights must span the last axis of an input of rank 2 or 3, or a batch item of one of rank 4",
           odd_matrix_product),
      rule("broadcast", {ADD, MUL}, "the first operand must have the result's shape", first_operand_broadcasts),
      rule("equal-ranks", {ADD, MUL},
           "the ranks must be equal, unless the second operand is a constant scalar or vector", unequal_ranks),
      rule("slice-stride", {STRIDED_SLICE}, "the strides must be 1", long_strides),
      rule("argmax-axis", {ARG_MAX}, "the axis must not be negative", negative_axis),
  };
}

}  // namespace opfit::targets::cnml

namespace opfit::targets {

Backend mlu_backend() {
  return {.rules = cnml::rules(), .reads = std::nullopt, .call = cnml::backend_call, .note = cnml::note};
}

}  // namespace opfit::targets
