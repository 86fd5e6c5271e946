#include "targets/rules.hpp"

#include <algorithm>
#include <numeric>

#include "ops/window.hpp"
#include "targets/tflite_micro/arena_plan.hpp"

namespace opfit::targets {
namespace ethos {
namespace {

using enum fb::BuiltinOperator;

constexpr Dim max_cells = 65536;

Finding missing_scales(const Node& node) {
  const bool is_view = node.op == RESHAPE || node.op == SQUEEZE || node.op == EXPAND_DIMS;
  const bool needs_none = node.op == TRANSPOSE || node.op == MIRROR_PAD ||
                          ((is_view || node.op == NEG) && node.input()->dtype() == DType::INT32);
  if (needs_none && node.input()->quant().empty() && node.output()->quant().empty()) return std::nullopt;
  Tensors values = node.op == ARG_MAX ? ops::value_inputs(node) : data_operands(node);
  if (node.op == BATCH_MATMUL || node.op == PRELU) values.push_back(node.input(In::rhs));
  for (const Tensor* x : values)
    if (!is_float(x->dtype()) && x->quant().scales.size() != 1)
      return cat(in_quotes(x->name), " has ", count_of(x->quant().scales.size(), "scale"));
  return std::nullopt;
}

Finding computed_scalar(const Node& node) {
  return find_in_operands(node,
                          [](const Tensor& x) { return finding_when(x.rank() == 0 && !x.is_constant(), "is one"); });
}

Finding negative_split_axis(const Node& node) {
  const Tensor* axis = node.input(In::axes);
  return finding_when(axis->is_plain_constant() && axis->value().integer() < 0, "it is negative");
}

bool is_valid_padding(const Node& node) { return node.options[opt::padding] == Padding::VALID; }

Finding large_window(const Node& node) {
  const ops::Window window = window_of(node);
  const Dim height = window.rows.size, width = window.columns.size;
  const bool is_small = node.op == AVERAGE_POOL_2D && window.is_padded() ? std::max(height, width) <= 8
                                                                         : height <= 256 && height * width <= max_cells;
  return finding_when(!is_small, "it is ", height, "x", width);
}

// The stride does not matter along an axis where the output has size 1.
Finding long_stride(const Node& node) {
  const ops::Window window = window_of(node);
  const auto& [rows, columns] = window;
  const Dim stride = std::max(rows.output > 1 ? rows.stride : 1, columns.output > 1 ? columns.stride : 1);
  const bool is_plain = !window.is_padded() && std::max(rows.dilation, columns.dilation) == 1;
  return finding_when(stride > 3 && !is_plain, "it is ", stride);
}

Finding large_weight_sum(const Node& node) {
  constexpr int64_t max_sum = 127 * max_cells;
  const Tensor* weights = node.input(In::weights);
  const bool is_depthwise = node.op == DEPTHWISE_CONV_2D;
  const Dim channels = weights->shape()[is_depthwise ? 3 : 0];
  const Dim terms = weights->shape().elements() / std::max<Dim>(channels, 1);
  if (terms <= max_sum / UINT8_MAX || !weights->is_plain_constant() || bit_width(weights->dtype()) != 8)
    return std::nullopt;
  for (Dim channel = 0; channel < channels; ++channel) {
    int64_t sum = 0;
    for (Dim term = 0; term < terms; ++term) {
      const Dim index = is_depthwise ? term * channels + channel : channel * terms + term;
      sum +=
          std::abs(load_integer(weights->dtype(), weights->data.data(), index) - weights->quant().zero_point(channel));
    }
    if (sum > max_sum) return cat("they add up to ", sum, " in channel ", channel);
  }
  return std::nullopt;
}

// Vela leaves a bias from 2^40 up on the CPU. Of any other, it silently keeps only the low 40 bits.
Finding wide_bias(const Node& node) {
  constexpr int64_t limit = int64_t{1} << 39;
  const Tensor* bias = node.optional_input(In::bias);
  if (bias == nullptr || bias->dtype() != DType::INT64 || !bias->is_plain_constant()) return std::nullopt;
  for (const int64_t value : bias->value().integers())
    if (value < -limit || value >= limit) return cat("it holds ", value);
  return std::nullopt;
}

// Vela splits a large image into parts, but it cannot split the axes that are checked here.
Finding long_axis(const Node& node) {
  const Shape& input = node.input(In::data)->shape();
  const Shape& result = node.output()->shape();
  Dim longest = input.empty() ? 1 : input.back();
  if (node.op == FULLY_CONNECTED) longest = node.input(In::weights)->shape().back();
  if (node.op == BATCH_MATMUL)
    longest = std::max(input[input.rank() - (node.options[opt::adj_x] ? 2 : 1)], result.back());
  if (node.op == RESIZE_BILINEAR || node.op == RESIZE_NEAREST_NEIGHBOR) longest = std::ranges::max(result);
  if (is_among(node.op, {CONV_2D, DEPTHWISE_CONV_2D, MAX_POOL_2D, AVERAGE_POOL_2D})) {
    const auto [rows, columns] = window_of(node);
    for (const ops::WindowAxis& axis : {rows, columns})
      if (axis.extent() >= max_cells) longest = std::max(longest, axis.input);
  }
  return finding_when(longest > max_cells, "it maps ", input, " to ", result);
}

// Vela moves each summed axis to the end, with a TRANSPOSE of the sizes around it.
Finding large_sum(const Node& node) {
  const Shape& shape = node.input()->shape();
  for (const int64_t axis : constant_values(node, In::axes)) {
    const Shape sizes = shape.around(shape.axis(axis));
    if ((sizes[2] == 1 ? sizes[1] : std::ranges::max(sizes)) > max_cells)
      return cat("it sums axis ", axis, " of ", shape);
  }
  return std::nullopt;
}

Finding unsupported_arg_max(const Node& node) {
  if (!node.input(In::axes)->is_plain_constant()) return std::nullopt;
  const Shape& shape = node.input()->shape();
  const int axis = shape.axis(node.input(In::axes)->value().integer());
  return finding_when(axis != shape.rank() - 1 || shape[axis] > 127 || (shape.rank() == 4 && shape[0] > 1),
                      "it is axis ", axis, " of ", shape);
}

Finding large_mean(const Node& node) {
  if (!node.input(In::axes)->is_plain_constant()) return std::nullopt;
  const Shape& given = node.input()->shape();
  const Shape image = given.widened(4);
  bool is_refused = given.rank() == 4 && given[0] != 1;
  for (const int axis : constant_axes(node))
    is_refused |= given[axis] > 4096 || (axis == given.rank() - 1 && std::min({image[1], image[2], image[3]}) > 1);
  const DType dtype = node.input()->dtype();
  const Dim terms = given.elements() / std::max<Dim>(node.output()->shape().elements(), 1);
  is_refused |= terms > (dtype == DType::INT16 ? max_cells : Dim{1} << (dtype == DType::UINT8 ? 23 : 24));
  return finding_when(is_refused, "it reduces ", given, " to ", node.output()->shape());
}

Finding odd_resize(const Node& node) {
  const Shape& from = node.input()->shape();
  const Shape& to = node.output()->shape();
  if (from[0] != 1) return cat("the batch is ", from[0]);
  const bool is_centered = node.op == RESIZE_BILINEAR && node.options[opt::half_pixel_centers];
  if ((from[1] == 1 && from[2] == 1) || (from == to && !is_centered)) return std::nullopt;
  const Dim corner = node.options[opt::align_corners] ? 1 : 0;
  const auto grows_by = [&](Dim factor, int axis) {
    return to[axis] - corner == factor * (from[axis] - corner) || (!is_centered && from[axis] == 1 && to[axis] == 1);
  };
  for (Dim factor = 2; factor <= (is_centered ? 2 : 8); factor *= 2)
    if (grows_by(factor, 1) && grows_by(factor, 2)) return std::nullopt;
  return cat("it maps ", from, " to ", to);
}

Finding odd_slice(const Node& node) {
  if (!is_plain_slice(node)) return "it does not";
  const std::vector<int64_t> strides = node.input(In::strides)->value().integers();
  const Shape steps = Shape(strides).widened(4);
  return finding_when(steps.elements(0, steps.rank() - 3) != 1 || steps.back() != 1, "the strides are ",
                      Shape(strides));
}

Finding odd_upsampling(const Node& node) {
  const Shape& filter = node.input(In::weights)->shape();
  const Shape& input = node.input(In::data)->shape();
  const Shape strides{1, node.options[opt::stride_h], node.options[opt::stride_w]};
  for (const int axis : {1, 2}) {
    const bool is_flat = input[axis] == 1 && filter[axis] == 1;
    if (strides[axis] > 2 || (strides[axis] < strides[3 - axis] && !is_flat))
      return cat("the strides are ", strides[1], " and ", strides[2]);
    const Dim overhang = is_valid_padding(node) ? std::max<Dim>(filter[axis] - strides[axis], 0) : 0;
    if (node.output()->shape()[axis] != input[axis] * strides[axis] + overhang)
      return cat("it maps ", input, " to ", node.output()->shape());
  }
  return std::nullopt;
}

Finding many_rows(const Node& node) {
  const Shape image = node.input()->shape().widened(4);
  return finding_when(image.elements(image.rank() - 3, image.rank() - 1) > max_cells, "the input is ",
                      node.input()->shape());
}

Finding large_transpose(const Node& node) {
  Shape shape = node.input()->shape().widened(4);
  const int outer_rank = shape.rank() - 3;
  const bool is_one_image =
      shape.elements(0, outer_rank) == 1 && node.output()->shape().widened(4).elements(0, outer_rank) == 1;
  std::ranges::sort(shape, std::greater());
  return finding_when(shape.elements(0, is_one_image ? 1 : outer_rank + 1) > max_cells, "the input is ",
                      node.input()->shape());
}

Finding odd_int32_transpose(const Node& node) {
  if (node.input()->dtype() != DType::INT32 || !node.input(In::permutation)->is_plain_constant()) return std::nullopt;
  const Shape shape = node.input()->shape().widened(4);
  Shape order(shape.rank() - node.input()->rank());
  std::iota(order.begin(), order.end(), 0);
  const Dim added = order.rank();
  for (const int64_t axis : node.input(In::permutation)->value().integers())
    order.push_back(added + node.input()->shape().axis(axis));
  const bool is_taken = order == Shape{0, 1, 2, 3} ||
                        (order == Shape{0, 2, 1, 3} && shape[0] == 1 && shape[3] <= max_cells / 4) ||
                        (order == Shape{0, 1, 3, 2} && shape.elements(0, 2) <= max_cells);
  return finding_when(!is_taken, "it maps ", node.input()->shape(), " to ", node.output()->shape());
}

std::vector<Rule> coded_rules() {
  using enum FailureMode;
  return {
      rule("scales", {}, "the data must have one scale", missing_scales),
      rule("no-scalars", {}, "only constants may be scalars", computed_scalar),
      rule("split-axis", {SPLIT, SPLIT_V}, fails_to_load, "the axis must be counted from the front",
           negative_split_axis),
      rule("window-size", {MAX_POOL_2D, AVERAGE_POOL_2D},
           "the window must be at most 256 high with 65,536 cells, and at most 8x8 in an average that pads",
           large_window),
      rule("long-stride", {CONV_2D, MAX_POOL_2D, AVERAGE_POOL_2D}, "with a stride above 3, it must not pad or dilate",
           long_stride),
      rule("weight-sum", {CONV_2D, DEPTHWISE_CONV_2D, FULLY_CONNECTED, TRANSPOSE_CONV},
           "the magnitudes of one channel's stored weights must add up to at most 8,323,072", large_weight_sum),
      rule("bias-range", {CONV_2D, DEPTHWISE_CONV_2D, FULLY_CONNECTED, TRANSPOSE_CONV}, wrong_results,
           "the bias must fit in 40 bits", wide_bias)
          .with_remedy("quantise the float model with --quantize int16x8"),
      rule(
          "long-axis",
          {AVERAGE_POOL_2D, BATCH_MATMUL, CONV_2D, DEPTHWISE_CONV_2D, FULLY_CONNECTED, MAX_POOL_2D, MEAN,
           RESIZE_BILINEAR, RESIZE_NEAREST_NEIGHBOR, SOFTMAX, TRANSPOSE_CONV},
          fails_to_load,
          "the input's channels, the columns of a BATCH_MATMUL and each side of a resized image must be at most 65,536",
          long_axis),
      rule("sum-size", {SUM}, fails_to_load,
           "a summed axis must have at most 65,536 values, and unless it is the last, so must all the axes before it, "
           "and all those after it",
           large_sum),
      rule("int32-transpose", {TRANSPOSE},
           "on int32 data, it must swap only the last two axes, or the height and width of one image",
           odd_int32_transpose),
      rule("last-axis", {ARG_MAX},
           "it must search the last axis, of at most 127 values, and at rank 4 the batch must be 1",
           unsupported_arg_max),
      rule("mean-size", {MEAN},
           "the batch must be 1 and each reduced axis at most 4,096 long; the last axis can be reduced only if the "
           "height, width or depth is 1",
           large_mean),
      rule("resize-factor", {RESIZE_BILINEAR, RESIZE_NEAREST_NEIGHBOR},
           "the batch must be 1, and both sides must grow by 2, 4 or 8, or one stay 1; in bilinear resizing with "
           "half-pixel centres, by 2",
           odd_resize),
      rule("plain-slice", {STRIDED_SLICE},
           "the slice must keep every axis and go forwards, with strides only along the height and width", odd_slice),
      rule("transposed-size", {TRANSPOSE_CONV},
           "the strides must both be 1 or both 2, except along an axis where the input and the filter are 1 long, and "
           "the result must have the full size",
           odd_upsampling),
      rule("softmax-size", {SOFTMAX}, "the height times the width must be at most 65,536", many_rows),
      rule("transpose-size", {TRANSPOSE},
           "no axis may be longer than 65,536, nor, in a batch, all but the two shortest together", large_transpose)};
}

bool is_float_model(const Graph& graph) {
  return std::ranges::any_of(graph.inputs(), is_float, &Tensor::dtype) &&
         std::ranges::none_of(graph.tensors(), &Type::is_quantized, &Tensor::type);
}

// Vela would copy the plan into its output, in place of its own.
void drop_offline_plan(Model& model, const Target& /*target*/) {
  if (micro::may_place_tensors(model)) micro::write_offline_plan(model, {});
}

}  // namespace
}  // namespace ethos

Backend ethos_u_backend() {
  return {.rules = ethos::coded_rules(),
          .place_tensors = ethos::drop_offline_plan,
          .memory_advice = "`vela MODEL --optimise Size` prints the SRAM that the NPU needs",
          .skips_legalization = ethos::is_float_model};
}

}  // namespace opfit::targets
