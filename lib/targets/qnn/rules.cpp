// Forms that Qualcomm's compiler accepts and then computes wrongly, mostly when it merges them with a neighbour.
#include "targets/rules.hpp"

#include "ops/window.hpp"
#include "transforms/lower/quantized/fine_scales.hpp"

namespace opfit::targets {
namespace {

// In ONNX, a lone float operator between DEQUANTIZE and QUANTIZE looks the same as a quantised one.
bool runs_quantized(const Node& node) {
  const Node *source = node.input()->producer(), *reader = node.output()->only_reader();
  return node.output()->type.is_quantized() ||
         (source != nullptr && source->op == Op::DEQUANTIZE && reader != nullptr && reader->op == Op::QUANTIZE);
}

Finding channels_padded_with_others(const Node& node) {
  if ((node.op == Op::PAD && !runs_quantized(node)) || node.output()->rank() == 0) return std::nullopt;
  const Shape &from = node.input()->shape(), &to = node.output()->shape();
  const bool pads_others = from.elements() == from.back() || from.with(from.rank() - 1, to.back()) != to;
  return finding_when(from.back() != to.back() && pads_others, "it pads ", from, " to ", to);
}

Finding reduced_unit_axis(const Node& node) {
  if (!runs_quantized(node)) return std::nullopt;
  for (const int axis : constant_axes(node))
    if (node.input()->shape()[axis] == 1) return cat("it reduces axis ", axis, " of ", node.input()->shape());
  return std::nullopt;
}

// The compiler makes a one-hot operator of it, which writes past its result.
Finding widened_by_constant(const Node& node) {
  const Tensor *lhs = node.input(In::lhs), *rhs = node.input(In::rhs);
  return finding_when(lhs->dtype() == DType::INT32 && rhs->is_constant() && lhs->shape() != node.output()->shape(),
                      "a constant widens ", lhs->shape(), " to ", node.output()->shape());
}

// ONNX's output_padding.
Finding uncovered_result(const Node& node) {
  const Shape &filter = node.input(In::weights)->shape(), &result = node.output()->shape();
  if (!node.output()->is_static()) return std::nullopt;
  const auto [rows, columns] = ops::Window::of(result, node.options, filter[1], filter[2]);
  const auto is_uncovered = [](const ops::WindowAxis& a) {
    return (a.output - 1) * a.stride + a.size < a.pad_before + a.input;
  };
  return finding_when(is_uncovered(rows) || is_uncovered(columns), "its last window ends before ", result, " does");
}

Finding narrow_subsampling(const Node& node) {
  const Shape& filter = node.input(In::weights)->shape();
  if (filter[3] > 4 || !runs_quantized(node)) return std::nullopt;
  const Tensor* codes = node.output()->type.is_quantized() ? node.output() : node.input()->producer()->input();
  return finding_when(bit_width(codes->dtype()) == 8 && std::max(filter[1], filter[2]) <= 2 &&
                          node.options[opt::stride_h] == 2 && node.options[opt::stride_w] == 2,
                      "its filter is ", filter);
}

// Other windows count the padding, at some sizes of image.
Finding padded_average(const Node& node) {
  if (!node.input()->is_static()) return std::nullopt;
  const auto [rows, columns] = ops::Window::of_pool(node.input()->shape(), node.options);
  const auto is_usual = [](const ops::WindowAxis& a) { return a.size == 3 && a.stride == 1 && a.input >= 3; };
  return finding_when(rows.pad_after + columns.pad_after > 0 &&
                          (node.input()->dtype() == DType::INT16 || node.input()->shape()[3] == 1 || !is_usual(rows) ||
                           !is_usual(columns)),
                      "its ", rows.size, "x", columns.size, " window is padded");
}

// The compiler merges the two, and only its quantised sliding window then counts the padding.
Finding average_of_padding(const Node& node) {
  using enum fb::BuiltinOperator;
  const bool slides = node.op == AVERAGE_POOL_2D && node.output()->shape().elements(1, 3) > 1;
  if (slides && node.input()->type.is_quantized() && node.options[opt::padding] == Padding::VALID) return std::nullopt;
  const Node* source = node.input()->producer();
  while (source != nullptr && is_among(source->op, {DEQUANTIZE, QUANTIZE, RESHAPE, TRANSPOSE}))
    source = source->input()->producer();
  return finding_when(source != nullptr && is_among(source->op, {PAD, PADV2}), "it reads a padding");
}

// The sum is kept in 32 bits.
Finding long_int16_sum(const Node& node) {
  if (node.input()->dtype() != DType::INT16 || !node.input()->is_static()) return std::nullopt;
  const Dim terms = node.input()->shape().elements() / std::max<Dim>(node.output()->shape().elements(), 1);
  return finding_when(terms > 32768, "it adds ", terms, " values");
}

Finding fine_weight_scale(const Node& node) {
  return finding_when(transforms::coarser_weight_scales(node).has_value(), "a channel's scale is too fine");
}

}  // namespace

Backend qnn_backend() {
  using enum fb::BuiltinOperator;
  using enum FailureMode;
  return {
      .rules =
          {rule("channel-padding", {PAD, PADV2}, wrong_results,
                "a PADV2 or a quantised PAD must not pad the last axis of a single row, or along with another axis",
                channels_padded_with_others),
           rule("reduced-unit-axis", {MEAN, REDUCE_MAX, REDUCE_MIN, SUM}, wrong_results,
                "if quantised, it must not reduce an axis of length 1", reduced_unit_axis),
           rule("one-hot", {EQUAL, NOT_EQUAL}, wrong_results,
                "a constant must not broadcast an int32 operand to a larger shape", widened_by_constant),
           rule("output-padding", {TRANSPOSE_CONV}, wrong_results, "the windows must reach the result's edge",
                uncovered_result),
           rule("narrow-subsampling", {DEPTHWISE_CONV_2D}, wrong_results,
                "in 8 bits, a depthwise filter with stride 2 must have over 4 channels or be over 2x2",
                narrow_subsampling),
           rule("padded-average", {AVERAGE_POOL_2D}, wrong_results,
                "only a 3x3 window with stride 1 may be padded, and not in int16 or on one channel", padded_average),
           rule("average-of-padding", {AVERAGE_POOL_2D, MEAN}, wrong_results,
                "it must not read a PAD, unless it is a quantised VALID pooling with several results",
                average_of_padding),
           rule("long-sum", {MEAN, SUM}, wrong_results, "in int16, it must add at most 32768 values", long_int16_sum),
           rule("weight-scale", {CONV_2D, DEPTHWISE_CONV_2D, FULLY_CONNECTED, TRANSPOSE_CONV}, wrong_results,
                "each channel's multiplier must be at least 2^-24, and its bias below 2^30 steps", fine_weight_scale)},
      .reads = FileFormat::onnx};
}

}  // namespace opfit::targets
