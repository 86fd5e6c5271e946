#include "targets/rules.hpp"

#include <algorithm>
#include <cmath>

#include "targets/xnnpack/xnnpack.hpp"

// What the XNNPACK delegate asks of shapes, operands and options.
namespace opfit::targets {
namespace {

// A rule on the values of one parameter. One that is computed breaks another rule.
Rule on_parameter(std::string id, std::vector<Op> ops, In operand, std::string must,
                  bool (*keeps)(const std::vector<int64_t>& values, const Tensor& data)) {
  return rule(std::move(id), std::move(ops), std::move(must), [=](const Node& node) {
    const Tensor* parameter = node.optional_input(operand);
    if (parameter == nullptr || !parameter->is_plain_constant()) return Finding();
    const Shape values(parameter->value().integers());
    return keeps(values, *node.input()) ? Finding() : cat("found ", values);
  });
}

Finding unfit_parameter_type(const Node& node) {
  const bool comes_first = node.op == Op::SPLIT || node.op == Op::TRANSPOSE_CONV;
  for (size_t i = comes_first ? 0 : 1; i < (comes_first ? 1 : node.inputs().size()); ++i) {
    const Tensor& parameter = *node.input(i);
    if (!parameter.is_constant()) return cat(in_quotes(parameter.name), " is computed");
    if (parameter.dtype() != DType::INT32 && node.op != Op::SLICE)
      return cat(in_quotes(parameter.name), " is ", parameter.dtype());
  }
  return std::nullopt;
}

Finding computed_weights(const Node& node) {
  const Tensors stored = node.op == Op::PRELU ? Tensors{node.input(In::rhs)}
                                              : Tensors{node.input(In::weights), node.optional_input(In::bias)};
  return find_in(stored, [](const Tensor& x) { return finding_when(!is_known_at_load(x), "is computed"); });
}

Finding unfit_bias_shape(const Node& node) {
  const Tensor* bias = node.optional_input(In::bias);
  if (bias == nullptr) return node.op == Op::TRANSPOSE_CONV ? Finding() : "there is none";
  return bias->rank() == 1 ? Finding() : cat("it has shape ", bias->shape());
}

Finding unfit_deconvolution(const Node& node) {
  const Shape& input = node.input(In::data)->shape();
  const auto [rows, columns] = window_of(node);
  if (rows.output != input[1] || columns.output != input[2])
    return cat("the output is ", node.output()->shape(), " and the input ", input);
  if (node.options[opt::padding] == Padding::SAME && (rows.size < rows.stride || columns.size < columns.stride))
    return cat("the filter is ", rows.size, "x", columns.size, " and the stride ", rows.stride, "x", columns.stride);
  return std::nullopt;
}

Finding unfit_weight_format(const Node& node) {
  if (node.version == 8) return "it has version 8";
  return node.options[opt::weights_format] == fb::FullyConnectedOptionsWeightsFormat::DEFAULT ? Finding()
                                                                                              : "they are shuffled";
}

Finding stride_above_window(const Node& node) {
  const auto [rows, columns] = window_of(node);
  if (rows.stride <= rows.size && columns.stride <= columns.size) return std::nullopt;
  return cat("the stride is ", rows.stride, "x", columns.stride, " and the window ", rows.size, "x", columns.size);
}

Finding unfit_strided_slice(const Node& node) {
  for (const auto option : {opt::ellipsis_mask, opt::new_axis_mask, opt::shrink_axis_mask})
    if (node.options[option] != 0) return cat(option.name, " is ", node.options[option]);
  return finding_when(node.options[opt::offset], "offset is 1");
}

Finding unclamped_slice_bounds(const Node& node) {
  const Shape& shape = node.input()->shape();
  for (const In operand : {In::begin, In::end}) {
    if (!node.input(operand)->is_plain_constant()) continue;
    const Shape bounds(node.input(operand)->value().integers());
    const int64_t mask = node.options[operand == In::begin ? opt::begin_mask : opt::end_mask];
    if (bounds.rank() != shape.rank()) return cat("found ", bounds, " for shape ", shape);
    for (int axis = 0; axis < std::min(shape.rank(), 32); ++axis)
      if ((mask >> axis & 1) == 0 && (bounds[axis] < -shape[axis] || bounds[axis] > shape[axis]))
        return cat("found ", bounds, " for shape ", shape);
  }
  return std::nullopt;
}

Finding unfit_new_shape(const Node& node) {
  const Tensor* operand = node.optional_input(In::shape);
  if (operand != nullptr && operand->rank() != 1) return cat("it is given as ", operand->type);
  if (operand != nullptr && !operand->is_plain_constant()) return std::nullopt;
  const Shape shape(operand != nullptr ? operand->value().integers() : node.options[opt::new_shape]);
  return shape.rank() == 1 && shape[0] <= 0 ? cat("it is ", shape) : Finding();
}

bool are_few_distinct_axes(const std::vector<int64_t>& axes, const Tensor& data) {
  if (axes.empty() || std::ssize(axes) > data.rank()) return false;
  std::vector<int> sorted;
  sorted.reserve(axes.size());
  for (const int64_t axis : axes) sorted.push_back(data.shape().axis(axis));
  std::ranges::sort(sorted);
  return std::ranges::adjacent_find(sorted) == sorted.end();
}

template <int64_t Min, int64_t Max = INT32_MAX>
bool are_all_within(const std::vector<int64_t>& values, const Tensor& /*data*/) {
  return std::ranges::all_of(values, [](int64_t value) { return value >= Min && value <= Max; });
}

}  // namespace

std::vector<Rule> xnnpack_parameter_rules() {
  using enum fb::BuiltinOperator;
  const std::vector<Op> reductions{MEAN, SUM, REDUCE_MAX, REDUCE_MIN};
  std::vector<Op> weighted = xnnpack_filter_ops();
  weighted.push_back(PRELU);
  return {
      rule("constant-parameters",
           {MEAN, SUM, REDUCE_MAX, REDUCE_MIN, RESIZE_BILINEAR, SPLIT, SLICE, STRIDED_SLICE, RESHAPE, TRANSPOSE, PAD,
            TRANSPOSE_CONV},
           "axes, sizes and positions must be int32 constants (SLICE takes int64 too)", unfit_parameter_type),
      rule("constant-weights", weighted,
           "filters, biases and slopes must be constant, or expanded at load from float16, int8 or sparse constants",
           computed_weights),
      rule("bias", {CONV_2D, DEPTHWISE_CONV_2D, TRANSPOSE_CONV},
           "the bias must be a vector, which only TRANSPOSE_CONV may omit", unfit_bias_shape),
      rule("deconvolution", {TRANSPOSE_CONV},
           "convolving the output must give the input's size, and with SAME padding the filter must cover the stride",
           unfit_deconvolution),
      rule("weight-format", {FULLY_CONNECTED},
           "the weights must be in the default format, and the operator not of version 8", unfit_weight_format),
      rule("pool-stride", {MAX_POOL_2D, AVERAGE_POOL_2D}, "the stride must not exceed the window", stride_above_window),
      on_parameter("reduce-axes", reductions, In::axes, "there must be at least one axis, and none twice",
                   are_few_distinct_axes),
      rule("reduce-axes-rank", reductions, "the axes must be a scalar or a vector",
           [](const Node& node) {
             return node.input(In::axes)->rank() <= 1 ? Finding() : cat("they are ", node.input(In::axes)->type);
           }),
      rule("leaky-alpha", {LEAKY_RELU}, "alpha must be a normal number other than 0",
           [](const Node& node) {
             const float alpha = node.options[opt::alpha];
             return std::isnormal(alpha) ? Finding() : cat("it is ", alpha);
           }),
      on_parameter("slice-size", {SLICE}, In::size, "sizes must be positive, and so not -1", are_all_within<1>),
      on_parameter("slice-strides", {STRIDED_SLICE}, In::strides, "all strides must be 1", are_all_within<1, 1>),
      rule("slice-masks", {STRIDED_SLICE}, "there must be no ellipsis, new axis, shrunk axis or offset",
           unfit_strided_slice),
      rule("slice-bounds", {STRIDED_SLICE}, "begin and end must have an entry for each axis, within that axis",
           unclamped_slice_bounds),
      rule("new-shape", {RESHAPE}, "the new shape must be a vector other than [-1]", unfit_new_shape),
      on_parameter("pad-amounts", {PAD}, In::paddings, "amounts must not be negative", are_all_within<0>),
  };
}

}  // namespace opfit::targets
