#include "targets/release_lowerings.hpp"

#include "ops/window.hpp"
#include "transforms/builders/matrices.hpp"
#include "transforms/builders/windows.hpp"
#include "transforms/patterns.hpp"

namespace opfit::targets {
namespace {

// CONV_2D(x, SAME)  ->  CONV_2D(PAD(x), VALID)
DEFINE_PATTERN(same_padding_as_pad, "Replaces a convolution that has SAME padding with PAD and a VALID one",
               .exactness = Exactness::finite_inputs, .ops = {Op::CONV_2D, Op::DEPTHWISE_CONV_2D}) {
  Tensor* x = node.input();
  if (node.options[opt::padding] != Padding::SAME) return no_match();
  if (!has_known_input_ranks(node) || x->is_dynamic(1) || x->is_dynamic(2)) return decline("the image size is dynamic");
  const Shape& filter = node.input(In::weights)->shape();
  const ops::Window window = ops::Window::of(x->shape(), node.options, filter[1], filter[2]);
  if (window.is_padded()) x = b.make(Op::PAD, {x, b.int32s(transforms::paddings_of(window), {4, 2})});
  return b.replace(b.remake(node, {{In::data, x}}, {{opt::padding, Padding::VALID}}));
}

// BATCH_MATMUL(int16 x, int8 constant)  ->  BATCH_MATMUL(x, the same values as int16)
DEFINE_PATTERN(widen_matrix, "Stores the int8 constant of an int16 BATCH_MATMUL as int16", .ops = {Op::BATCH_MATMUL}) {
  const Tensor* matrix = node.input(In::rhs);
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
  return b.replace(transforms::with_adjoints_transposed(b, node, false));
}

DEFINE_PATTERN(int16_product_as_conv, "Replaces an int16 FULLY_CONNECTED with a 1x1 CONV_2D",
               .exactness = Exactness::within_rounding, .ops = {Op::FULLY_CONNECTED}) {
  if (!transforms::has_int8_weights(node, DType::INT16)) return no_match();
  return b.replace(transforms::by_pointwise_convolution(b, node, false));
}

// Unlike the general pattern of this name, it takes any scales and dynamic shapes, and adds no bias.
DEFINE_PATTERN(dynamic_range_as_conv, "Replaces a dynamic-range FULLY_CONNECTED with a 1x1 CONV_2D",
               .exactness = Exactness::approximate, .effects = {.drops_input_rounding = true},
               .ops = {Op::FULLY_CONNECTED}) {
  if (!transforms::has_int8_weights(node, DType::FLOAT32)) return no_match();
  return b.replace(transforms::by_pointwise_convolution(b, node, false));
}

}  // namespace

const Patterns& release_lowerings() {
  static const Patterns patterns{&same_padding_as_pad(), &widen_matrix(), &adjoint_as_transpose(),
                                 &int16_product_as_conv(), &dynamic_range_as_conv()};
  return patterns;
}

}  // namespace opfit::targets
