#include "targets/release_lowerings.hpp"

#include "ops/window.hpp"
#include "transforms/builders/matrices.hpp"
#include "transforms/patterns.hpp"

namespace opfit::targets {
namespace {

// FULLY_CONNECTED(x, int8 weights)  ->  CONV_2D
template <DType Data>
Outcome rewrite_product_as_conv(const Node& node, Builder& b) {
  const Tensor *x = node.input(), *weights = node.input(1);
  if (x->dtype() != Data || weights->dtype() != DType::INT8 || !weights->is_plain_constant()) return no_match();
  return b.replace(transforms::by_pointwise_convolution(b, node, false));
}

// CONV_2D(x, SAME)  ->  CONV_2D(PAD(x), VALID)
DEFINE_PATTERN(same_padding_as_pad, "Replaces a convolution that has SAME padding with PAD and a VALID one",
               .exactness = Exactness::finite_inputs, .ops = {Op::CONV_2D, Op::DEPTHWISE_CONV_2D}) {
  const Tensor* x = node.input();
  if (node.options[opt::padding] != Padding::SAME) return no_match();
  if (!has_known_input_ranks(node) || x->is_dynamic(1) || x->is_dynamic(2)) return decline("the image size is dynamic");
  const Shape& filter = node.input(1)->shape();
  const ops::Window window = ops::Window::of(x->shape(), node.options, filter[1], filter[2]);
  const auto& [rows, columns] = window;
  const Integers paddings{0, 0, rows.pad_before, rows.pad_after, columns.pad_before, columns.pad_after, 0, 0};
  Tensors inputs = node.inputs();
  if (window.is_padded()) inputs[0] = b.make(Op::PAD, {inputs[0], b.int32s(paddings, {4, 2})});
  return b.replace(b.remake(node, inputs, {{opt::padding, Padding::VALID}}));
}

// BATCH_MATMUL(int16 x, int8 constant)  ->  BATCH_MATMUL(x, the same values as int16)
DEFINE_PATTERN(widen_matrix, "Stores the int8 constant of an int16 BATCH_MATMUL as int16", .ops = {Op::BATCH_MATMUL}) {
  const Tensor* matrix = node.input(1);
  if (node.input()->dtype() != DType::INT16 || matrix->dtype() != DType::INT8 || !matrix->is_plain_constant() ||
      matrix->quant().is_per_channel())
    return no_match();
  std::vector<int16_t> values;
  for (const int64_t value : matrix->value().integers())
    values.push_back(static_cast<int16_t>(value - matrix->quant().zero_point()));
  const Type type{DType::INT16, matrix->shape(), Quantization::per_tensor(matrix->quant().scale(), 0)};
  return b.replace(b.remake(node, {node.input(), b.constant({type, Bytes::of(std::move(values))})}));
}

// BATCH_MATMUL(x, y) with adj_x  ->  BATCH_MATMUL(TRANSPOSE(x), y)
DEFINE_PATTERN(adjoint_as_transpose, "Replaces the adj_x of a BATCH_MATMUL with a TRANSPOSE",
               .ops = {Op::BATCH_MATMUL}) {
  if (!node.options[opt::adj_x] || !has_known_input_ranks(node) || node.input()->rank() < 2) return no_match();
  return b.replace(
      b.remake(node, {transforms::with_last_axes_swapped(b, node.input(0)), node.input(1)}, {{opt::adj_x, false}}));
}

DEFINE_PATTERN(int16_product_as_conv, "Replaces an int16 FULLY_CONNECTED with a 1x1 CONV_2D",
               .exactness = Exactness::within_rounding, .ops = {Op::FULLY_CONNECTED}) {
  return rewrite_product_as_conv<DType::INT16>(node, b);
}

DEFINE_PATTERN(dynamic_range_as_conv, "Replaces a dynamic-range FULLY_CONNECTED with a 1x1 CONV_2D",
               .exactness = Exactness::approximate, .effects = {.drops_input_rounding = true},
               .ops = {Op::FULLY_CONNECTED}) {
  return rewrite_product_as_conv<DType::FLOAT32>(node, b);
}

}  // namespace

const Patterns& release_lowerings() {
  static const Patterns patterns{&same_padding_as_pad(), &widen_matrix(), &adjoint_as_transpose(),
                                 &int16_product_as_conv(), &dynamic_range_as_conv()};
  return patterns;
}

}  // namespace opfit::targets
