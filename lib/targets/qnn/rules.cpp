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

// The compiler leaves the end of its innermost axis unwritten. It moves a padding past a TRANSPOSE.
Finding one_sided_padding(const Node& node) {
  if (!node.input(In::paddings)->is_plain_constant()) return std::nullopt;
  const std::vector<int64_t> amounts = node.input(In::paddings)->value().integers();
  const auto transposes = [](const Node* other) { return other != nullptr && other->op == Op::TRANSPOSE; };
  const bool may_move =
      transposes(node.input()->producer()) || std::ranges::any_of(node.output()->uses(), transposes, &Use::node);
  const int rank = node.output()->rank();
  for (int axis = may_move ? 0 : std::max(rank - 1, 0); axis < rank; ++axis)
    if (amounts[2 * axis] == 0 && amounts[2 * axis + 1] > 0) return cat("it pads only the end of axis ", axis);
  return std::nullopt;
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
  return finding_when(rows.uncovered() > 0 || columns.uncovered() > 0, "its last window ends before ", result, " does");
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
                          (bit_width(node.input()->dtype()) != 8 || node.input()->shape()[3] == 1 || !is_usual(rows) ||
                           !is_usual(columns)),
                      "its ", rows.size, "x", columns.size, " window is padded");
}

// The compiler sees through these when it merges operators.
bool only_rearranges(const Node& node) {
  return is_among(node.op, {Op::DEQUANTIZE, Op::QUANTIZE, Op::RESHAPE, Op::TRANSPOSE, Op::EXPAND_DIMS, Op::SQUEEZE});
}

Finding reads_padding(const Node& node) {
  const Node* source = node.input()->producer();
  while (source != nullptr && only_rearranges(*source)) source = source->input()->producer();
  if (source == nullptr) return std::nullopt;
  // It takes rows of zeros that are joined to an image for a padding too.
  const bool adds_rows = node.op == Op::AVERAGE_POOL_2D && source->op == Op::CONCATENATION &&
                         source->output()->shape().back() == source->input()->shape().back();
  return finding_when(adds_rows || is_among(source->op, {Op::PAD, Op::PADV2}), "it reads a padding");
}

// The compiler merges the two, and only its quantised sliding window then counts the padding.
Finding average_of_padding(const Node& node) {
  using enum fb::BuiltinOperator;
  const bool slides =
      node.op == AVERAGE_POOL_2D && node.output()->shape().elements(1, 3) > 1 && node.output()->shape()[3] > 1;
  if (slides && node.input()->type.is_quantized() && node.options[opt::padding] == Padding::VALID) return std::nullopt;
  return reads_padding(node);
}

// The compiler merges the padding into the layer. A float window must not then start wholly inside it, and a transposed
// convolution loses it after a resize.
Finding padding_before_layer(const Node& node) {
  if (node.output()->rank() != 4 || !node.input(In::paddings)->is_plain_constant()) return std::nullopt;
  const std::vector<int64_t> amounts = node.input(In::paddings)->value().integers();
  for (std::vector<const Tensor*> pending{node.output()}; !pending.empty();) {
    const Tensor* image = pending.back();
    pending.pop_back();
    for (const Use& use : image->uses()) {
      const Node& reader = *use.node;
      if (only_rearranges(reader)) pending.push_back(reader.output());
      if (reader.op == Op::TRANSPOSE_CONV) return cat(reader.label(), " reads it");
      if (!is_among(reader.op, {Op::CONV_2D, Op::DEPTHWISE_CONV_2D}) || runs_quantized(reader) ||
          !reader.input()->is_static())
        continue;
      const Shape& filter = reader.input(In::weights)->shape();
      const auto [rows, columns] = ops::Window::of(reader.input()->shape(), reader.options, filter[1], filter[2]);
      // Past a TRANSPOSE, it is not known which amount goes with which axis.
      const auto before = [&](size_t axis) {
        return image == node.output() ? amounts[2 * axis] : std::max({amounts[2], amounts[4], amounts[6]});
      };
      if (before(1) + rows.pad_before >= rows.extent() || before(2) + columns.pad_before >= columns.extent())
        return cat("it covers a whole window of ", reader.label());
    }
  }
  return std::nullopt;
}

Finding narrow_float_average(const Node& node) {
  const Shape& image = node.input()->shape();
  const bool slides =
      node.options[opt::stride_h] == 1 && node.options[opt::stride_w] == 1 && node.output()->shape().elements(1, 3) > 1;
  return finding_when(!runs_quantized(node) && slides && image[1] > 12 && image[2] < 16, "its input is ", image);
}

Finding one_column_maximum(const Node& node) {
  return finding_when(!runs_quantized(node) && node.options[opt::filter_width] == 1 &&
                          node.options[opt::filter_height] > 1 && node.options[opt::stride_h] == 2 &&
                          node.options[opt::stride_w] == 2,
                      "its window is ", node.options[opt::filter_height], "x1");
}

// The compiler merges the crop into the window, and loses it at some sizes.
Finding crop_before_window(const Node& node) {
  using enum fb::BuiltinOperator;
  const auto pixels = [](const Tensor* x) { return x->shape().elements(0, std::max(x->rank() - 1, 0)); };
  std::vector<std::pair<const Tensor*, bool>> pending;
  for (const Tensor* output : node.outputs())
    pending.emplace_back(output, pixels(output) != pixels(node.input(In::data)));
  while (!pending.empty()) {
    const auto [tensor, may_crop_pixels] = pending.back();
    pending.pop_back();
    for (const Use& use : tensor->uses()) {
      const Node& reader = *use.node;
      if (may_crop_pixels &&
          is_among(reader.op, {CONV_2D, DEPTHWISE_CONV_2D, TRANSPOSE_CONV, AVERAGE_POOL_2D, MAX_POOL_2D}))
        return cat(reader.label(), " reads it");
      if (is_among(reader.op, {SLICE, STRIDED_SLICE, GATHER, PAD}) && may_crop_pixels)
        pending.emplace_back(reader.output(), true);
      if (only_rearranges(reader))
        pending.emplace_back(reader.output(), may_crop_pixels || !is_among(reader.op, {DEQUANTIZE, QUANTIZE}));
    }
  }
  return std::nullopt;
}

Finding long_quantized_gather(const Node& node) {
  const Shape& from = node.input()->shape();
  const int axis = from.axis(node.options[opt::axis]);
  if (!runs_quantized(node) || node.input()->is_constant() || axis == 0) return std::nullopt;
  const Dim longest = std::max(from[axis], node.input(In::indices)->shape().elements());
  return finding_when(longest > 32, "it gathers along axis ", axis, " of ", from);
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
           rule("one-sided-padding", {PAD, PADV2}, wrong_results,
                "it must not pad only the end of the last axis, or beside a TRANSPOSE of any axis", one_sided_padding),
           rule("double-padding", {PAD, PADV2}, wrong_results, "it must not read another padding", reads_padding),
           rule("padding-before-layer", {PAD}, wrong_results,
                "a TRANSPOSE_CONV must not read it, nor a float convolution whose first window is all padding",
                padding_before_layer),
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
                "only a 3x3 window with stride 1 may be padded, in 8 bits and on several channels", padded_average),
           rule("narrow-average", {AVERAGE_POOL_2D}, wrong_results,
                "in float with stride 1, an image of over 12 rows must have at least 16 columns", narrow_float_average),
           rule("one-column-maximum", {MAX_POOL_2D}, fails_to_load,
                "in float with strides of 2, a window of several rows must have several columns", one_column_maximum),
           rule("average-of-padding", {AVERAGE_POOL_2D, MEAN}, wrong_results,
                "it must not read a padded image, unless it is a quantised VALID pooling with several pixels and "
                "channels",
                average_of_padding),
           rule("crop-before-window", {SLICE, STRIDED_SLICE, SPLIT, SPLIT_V}, wrong_results,
                "it must not crop the image that a convolution or pooling reads", crop_before_window),
           rule("gather-axis", {GATHER}, wrong_results,
                "on computed, quantised data with over 32 entries or indices, the axis must be 0",
                long_quantized_gather),
           rule("long-sum", {MEAN, SUM}, wrong_results, "in int16, it must add at most 32768 values", long_int16_sum),
           rule("weight-scale", {CONV_2D, DEPTHWISE_CONV_2D, FULLY_CONNECTED, TRANSPOSE_CONV}, wrong_results,
                "each channel's multiplier must be at least 2^-24, and its bias below 2^30 steps", fine_weight_scale)},
      .reads = FileFormat::onnx};
}

}  // namespace opfit::targets
