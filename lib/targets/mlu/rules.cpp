#include "targets/rules.hpp"

#include <algorithm>

#include "ops/inference.hpp"
#include "ops/operators.hpp"
#include "ops/window.hpp"
#include "targets/mlu/mlu.hpp"

namespace opfit::targets::cnml {
namespace {

using enum fb::BuiltinOperator;

Finding first_of(const Tensors& tensors, Finding (*inspect)(const Tensor&)) {
  for (const Tensor* tensor : tensors)
    if (const Finding found = tensor != nullptr ? inspect(*tensor) : std::nullopt)
      return cat(in_quotes(tensor->name), " ", *found);
  return std::nullopt;
}

Finding first_in_data(const Node& node, Finding (*inspect)(const Tensor&)) {
  const Finding found = first_of(ops::value_inputs(node), inspect);
  return found || node.op == ARG_MAX ? found : first_of(node.outputs(), inspect);
}

Finding unless_device_float(const Tensor& tensor) {
  if (tensor.dtype() == DType::FLOAT32 || tensor.dtype() == DType::FLOAT16) return std::nullopt;
  return cat("is ", tensor.dtype());
}

// The caller can bind the same bytes under the other shape, so the device never sees the long one.
Finding too_many_axes(const Node& node) {
  return find_in_operands(node, [&](const Tensor& tensor) -> Finding {
    const bool is_edge = &tensor == node.output() ? tensor.is_exposed() : tensor.is_input();
    if (tensor.rank() <= highest_rank || (node.op == RESHAPE && is_edge)) return std::nullopt;
    return cat("has rank ", tensor.rank());
  });
}

Finding quantised_data(const Node& node) {
  return first_in_data(node, [](const Tensor& tensor) -> Finding {
    if (!tensor.type.is_quantized()) return std::nullopt;
    return cat("is ", tensor.dtype(), " with ", tensor.quant());
  });
}

Finding integer_data(const Node& node) {
  return first_in_data(
      node, [](const Tensor& tensor) { return tensor.type.is_quantized() ? Finding{} : unless_device_float(tensor); });
}

Finding integer_weights(const Node& node) {
  if (node.input()->type.is_quantized()) return std::nullopt;  // the rule on activations says all there is to say
  return first_of({node.input(1), node.optional_input(2)}, unless_device_float);
}

Finding constant_data(const Node& node) {
  return first_of(node.op == ADD || node.op == MUL ? Tensors{node.input()} : ops::value_inputs(node),
                  [](const Tensor& tensor) { return tensor.is_constant() ? Finding{"is constant"} : std::nullopt; });
}

Finding wide_parameters(const Node& node) {
  Tensors parameters;
  for (const size_t index : definition_of(node).shape_operands) parameters.push_back(node.optional_input(index));
  return first_of(parameters, [](const Tensor& tensor) {
    return tensor.dtype() == DType::INT64 ? Finding{"is int64"} : std::nullopt;
  });
}

Finding first_operand_broadcasts(const Node& node) {
  if (node.input()->shape() == node.output()->shape()) return std::nullopt;
  return cat("it is ", node.input()->shape(), " and the result is ", node.output()->shape());
}

Finding unequal_ranks(const Node& node) {
  const Tensor& second = *node.input(1);
  if (node.input()->rank() == second.rank() || (second.is_constant() && second.rank() <= 1)) return std::nullopt;
  return cat("they are ", node.input()->rank(), " and ", second.rank());
}

Finding uneven_padding(const Node& node) {
  if (!has_known_input_shapes(node)) return std::nullopt;
  const Shape& filter = node.input(1)->shape();
  const auto [rows, columns] = ops::Window::of(node.input()->shape(), node.options, filter[1], filter[2]);
  if (rows.pad_before == rows.pad_after && columns.pad_before == columns.pad_after) return std::nullopt;
  return cat("it is ", rows.pad_before, " at the top, ", rows.pad_after, " at the bottom, ", columns.pad_before,
             " on the left and ", columns.pad_after, " on the right");
}

Finding odd_matrix_product(const Node& node) {
  if (node.options[opt::weights_format] != fb::FullyConnectedOptionsWeightsFormat::DEFAULT)
    return "the weights are shuffled";
  const Shape& x = node.input()->shape();
  const Shape& weights = node.input(1)->shape();
  if (x.rank() >= 2 && weights.rank() == 2 && weights[1] == (x.rank() == 4 ? x.elements(1, 4) : x.back()))
    return std::nullopt;
  return cat("the input is ", x, " and the weights are ", weights);
}

Finding long_strides(const Node& node) {
  if (!node.input(3)->is_plain_constant()) return std::nullopt;
  const std::vector<int64_t> strides = node.input(3)->value().integers();
  if (std::ranges::count(strides, 1) == std::ssize(strides)) return std::nullopt;
  return cat("they are ", join(strides));
}

Finding negative_axis(const Node& node) {
  if (!node.input(1)->is_plain_constant()) return std::nullopt;
  const int64_t axis = node.input(1)->value().integer();
  return axis < 0 ? Finding{cat("it is ", axis)} : std::nullopt;
}

}  // namespace

std::vector<Rule> rules() {
  const std::vector<Op> weighted{CONV_2D, DEPTHWISE_CONV_2D, FULLY_CONNECTED};
  return {
      {.id = "rank",
       .must = "the rank must be at most 4, except where RESHAPE reads an input or writes an output of the model",
       .violation = too_many_axes},
      {.id = "quantised",
       .must = "activations must not be quantised",
       .remedy = "convert the float model that this one was quantised from; the device quantises in its own way",
       .violation = quantised_data},
      {.id = "float-data", .must = "data must be float32 or float16", .violation = integer_data},
      {.id = "computed-data",
       .must = "data must not be constant, except as the second operand of ADD or MUL",
       .violation = constant_data},
      {.id = "int32-parameters", .must = "axes, sizes and bounds must be int32", .violation = wide_parameters},
      {.id = "float-weights",
       .ops = weighted,
       .must = "the weights and the bias must be float",
       .remedy = "convert the model as it was before its weights were quantised",
       .violation = integer_weights},
      {.id = "symmetric-padding",
       .ops = {CONV_2D, DEPTHWISE_CONV_2D},
       .must = "the padding must be the same on opposite sides",
       .violation = uneven_padding},
      {.id = "matrix-rows",
       .ops = {FULLY_CONNECTED},
       .must = "plain weights must span the last axis of an input of rank 2 or 3, or a batch item of one of rank 4",
       .violation = odd_matrix_product},
      {.id = "broadcast",
       .ops = {ADD, MUL},
       .must = "the first operand must have the result's shape",
       .violation = first_operand_broadcasts},
      {.id = "equal-ranks",
       .ops = {ADD, MUL},
       .must = "the ranks must be equal, unless the second operand is a constant scalar or vector",
       .violation = unequal_ranks},
      {.id = "slice-stride", .ops = {STRIDED_SLICE}, .must = "the strides must be 1", .violation = long_strides},
      {.id = "argmax-axis", .ops = {ARG_MAX}, .must = "the axis must not be negative", .violation = negative_axis},
  };
}

}  // namespace opfit::targets::cnml

namespace opfit::targets {

Backend mlu_backend() {
  return {.rules = cnml::rules(), .reads = std::nullopt, .call = cnml::backend_call, .remark = cnml::remark};
}

}  // namespace opfit::targets
