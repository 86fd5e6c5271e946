// Forms that Qualcomm's compiler accepts and then computes wrongly, mostly when it merges them with a neighbour.
#include "targets/rules.hpp"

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
  if (!runs_quantized(node) || node.output()->rank() == 0) return std::nullopt;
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

Finding fine_weight_scale(const Node& node) {
  return finding_when(transforms::coarser_weight_scales(node).has_value(), "a channel's scale is too fine");
}

}  // namespace

Backend qnn_backend() {
  using enum fb::BuiltinOperator;
  using enum FailureMode;
  return {.rules = {rule("channel-padding", {PAD, PADV2}, wrong_results,
                         "if quantised, it must not pad the last axis of a single row, or along with another axis",
                         channels_padded_with_others),
                    rule("reduced-unit-axis", {MEAN, REDUCE_MAX, REDUCE_MIN, SUM}, wrong_results,
                         "if quantised, it must not reduce an axis of length 1", reduced_unit_axis),
                    rule("weight-scale", {CONV_2D, DEPTHWISE_CONV_2D, FULLY_CONNECTED, TRANSPOSE_CONV}, wrong_results,
                         "each channel's multiplier must be at least 2^-24, and its bias below 2^30 steps",
                         fine_weight_scale)},
          .reads = FileFormat::onnx};
}

}  // namespace opfit::targets
