#include "targets/rules.hpp"

#include <algorithm>

#include "ops/window.hpp"

namespace opfit::targets {
namespace ethos {
namespace {

using enum fb::BuiltinOperator;

constexpr Dim most_cells = 65536;

Finding missing_scales(const Node& node) {
  const bool has_weights = definition_of(node).weights_operand && node.op != BATCH_MATMUL && node.op != PRELU;
  Tensors values = ops::value_inputs(node);
  if (node.op != ARG_MAX) values.insert(values.end(), node.outputs().begin(), node.outputs().end());
  if (definition_of(node).weights_operand && !has_weights) values.push_back(node.input(1));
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
  const Tensor* axis = node.input(node.op == SPLIT ? 0 : 2);
  return finding_when(axis->is_plain_constant() && axis->value().integer() < 0, "it is negative");
}

bool is_valid_padding(const Node& node) { return node.options.choice<Padding>("padding") == Padding::VALID; }

Finding large_window(const Node& node) {
  const Dim height = node.options.integer("filter_height"), width = node.options.integer("filter_width");
  const bool is_small = node.op == AVERAGE_POOL_2D && !is_valid_padding(node)
                            ? std::max(height, width) <= 8
                            : height <= 256 && height * width <= most_cells;
  return finding_when(!is_small, "it is ", height, "x", width);
}

Finding long_stride(const Node& node) {
  const Dim stride = std::max(node.options.integer("stride_h"), node.options.integer("stride_w"));
  const bool is_dilated = node.op == CONV_2D && std::max(node.options.integer("dilation_h_factor"),
                                                         node.options.integer("dilation_w_factor")) > 1;
  return finding_when(stride > 3 && (is_dilated || !is_valid_padding(node)), "it is ", stride);
}

Finding odd_search(const Node& node) {
  if (!node.input(1)->is_plain_constant()) return std::nullopt;
  const Shape& shape = node.input()->shape();
  const int axis = shape.axis(node.input(1)->value().integer());
  return finding_when(axis != shape.rank() - 1 || shape[axis] > 127 || (shape.rank() == 4 && shape[0] > 1),
                      "it is axis ", axis, " of ", shape);
}

Finding large_mean(const Node& node) {
  if (!node.input(1)->is_plain_constant()) return std::nullopt;
  const Shape& given = node.input()->shape();
  const Shape image = given.widened(4);
  bool is_refused = given.rank() == 4 && given[0] != 1;
  for (const int64_t axis : node.input(1)->value().integers()) {
    const bool is_depth = given.axis(axis) == given.rank() - 1;
    is_refused |= given[given.axis(axis)] >= 4096 || (is_depth && std::min({image[1], image[2], image[3]}) > 1);
  }
  const Dim terms = given.elements() / std::max<Dim>(node.output()->shape().elements(), 1);
  is_refused |= terms > (node.input()->dtype() == DType::INT16 ? most_cells : Dim{1} << 23);
  return finding_when(is_refused, "it reduces ", given, " to ", node.output()->shape());
}

Finding odd_resize(const Node& node) {
  const Shape& from = node.input()->shape();
  const Shape& to = node.output()->shape();
  if (from[0] != 1) return cat("the batch is ", from[0]);
  if ((from[1] == 1 && from[2] == 1) || from == to) return std::nullopt;
  const Dim corner = node.options.flag("align_corners") ? 1 : 0;
  const Dim most = node.op == RESIZE_BILINEAR && node.options.flag("half_pixel_centers") ? 2 : 8;
  for (Dim factor = 2; factor <= most; factor *= 2)
    if (to[1] - corner == factor * (from[1] - corner) && to[2] - corner == factor * (from[2] - corner))
      return std::nullopt;
  return cat("it maps ", from, " to ", to);
}

Finding odd_slice(const Node& node) {
  if (!is_plain_slice(node)) return "it does not";
  const std::vector<int64_t> strides = node.input(3)->value().integers();
  const Shape steps = Shape(strides).widened(4);
  return finding_when(steps[0] != 1 || steps.back() != 1, "the strides are ", Shape(strides));
}

Finding odd_upsampling(const Node& node) {
  const Shape& filter = node.input(1)->shape();
  const Dim stride = node.options.integer("stride_h");
  if (stride > 2 || node.options.integer("stride_w") != stride)
    return cat("the strides are ", stride, " and ", node.options.integer("stride_w"));
  for (const int axis : {1, 2})
    if (node.output()->shape()[axis] !=
        node.input(2)->shape()[axis] * stride + (is_valid_padding(node) ? filter[axis] - stride : 0))
      return cat("it maps ", node.input(2)->shape(), " to ", node.output()->shape());
  return std::nullopt;
}

Finding many_rows(const Node& node) {
  const Shape image = node.input()->shape().widened(4);
  return finding_when(image[1] * image[2] >= most_cells, "the input is ", node.input()->shape());
}

Finding large_transpose(const Node& node) {
  Shape shape = node.input()->shape().widened(4);
  const bool is_one_image = shape[0] == 1 && node.output()->shape().widened(4)[0] == 1;
  std::ranges::sort(shape, std::greater());
  return finding_when(shape[0] * (is_one_image ? 1 : shape[1]) > most_cells, "the input is ", node.input()->shape());
}

std::vector<Rule> coded_rules() {
  return {
      {.id = "scales", .must = "the data must have one scale", .violation = missing_scales},
      {.id = "no-scalars", .must = "only constants may be scalars", .violation = computed_scalar},
      {.id = "split-axis",
       .ops = {SPLIT, SPLIT_V},
       .must = "the axis must be counted from the front",
       .harm = Harm::fails_to_load,
       .violation = negative_split_axis},
      {.id = "window-size",
       .ops = {MAX_POOL_2D, AVERAGE_POOL_2D},
       .must = "the window must be at most 256 high with 65,536 cells, and at most 8x8 in an average with SAME padding",
       .violation = large_window},
      {.id = "long-stride",
       .ops = {CONV_2D, MAX_POOL_2D, AVERAGE_POOL_2D},
       .must = "a stride above 3 needs VALID padding and no dilation",
       .violation = long_stride},
      {.id = "last-axis",
       .ops = {ARG_MAX},
       .must = "it must search the last axis, of at most 127 values, and at rank 4 the batch must be 1",
       .violation = odd_search},
      {.id = "mean-size",
       .ops = {MEAN},
       .must = "the batch must be 1 and each reduced axis shorter than 4,096; the last axis can be reduced only if the "
               "height, width or depth is 1",
       .violation = large_mean},
      {.id = "resize-factor",
       .ops = {RESIZE_BILINEAR, RESIZE_NEAREST_NEIGHBOR},
       .must = "the batch must be 1, and both sides must grow by 2, 4 or 8; in bilinear resizing with half-pixel "
               "centres, by 2",
       .violation = odd_resize},
      {.id = "plain-slice",
       .ops = {STRIDED_SLICE},
       .must = "the slice must keep every axis and go forwards, with strides only along the height and width",
       .violation = odd_slice},
      {.id = "transposed-size",
       .ops = {TRANSPOSE_CONV},
       .must = "the strides must both be 1 or both 2, and the result must have the full size",
       .violation = odd_upsampling},
      {.id = "softmax-size",
       .ops = {SOFTMAX},
       .must = "the height times the width must be below 65,536",
       .violation = many_rows},
      {.id = "transpose-size",
       .ops = {TRANSPOSE},
       .must = "no axis may be longer than 65,536, nor, in a batch, any two axes together",
       .violation = large_transpose}};
}

bool is_float_model(const Graph& graph) {
  return std::ranges::any_of(graph.inputs(), is_float, &Tensor::dtype) &&
         std::ranges::none_of(graph.tensors(), &Type::is_quantized, &Tensor::type);
}

}  // namespace
}  // namespace ethos

Backend ethos_u_backend() { return {.rules = ethos::coded_rules(), .is_hopeless = ethos::is_float_model}; }

}  // namespace opfit::targets
