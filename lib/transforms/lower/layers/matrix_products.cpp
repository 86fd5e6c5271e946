
#include "transforms/builders/floats.hpp"
#include "transforms/builders/matrices.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/patterns.hpp"

// Matrix products, for backends that ignore the adjoint flags, or take a constant only as a matrix on the right.
namespace opfit::transforms {
namespace {

// A constant is folded, so its scales must not follow an axis.
Tensor* with_matrices_transposed(Builder& b, Tensor* x) {
  require(!x->quant().is_per_channel(), in_quotes(x->name), " is quantised per channel");
  return with_last_axes_swapped(b, x);
}

// The shape of the operand's matrices, behind the result's batch axes.
Shape with_batch_of(const Shape& result, const Tensor* operand) {
  Shape shape = operand->shape().widened(result.rank());
  std::copy_n(result.begin(), result.rank() - 2, shape.begin());
  return shape;
}

}  // namespace

// BATCH_MATMUL(a, b) with adj_y  ->  BATCH_MATMUL(a, TRANSPOSE(b))
DEFINE_PATTERN(adjoints_as_transposes, "Replaces adj_x and adj_y of BATCH_MATMUL with TRANSPOSE",
               .ops = {Op::BATCH_MATMUL}) {
  if (!node.options[opt::adj_x] && !node.options[opt::adj_y]) return no_match();
  require_static_operands(node);
  Tensors inputs = node.inputs();
  if (node.options[opt::adj_x]) inputs[0] = with_matrices_transposed(b, inputs[0]);
  if (node.options[opt::adj_y]) inputs[1] = with_matrices_transposed(b, inputs[1]);
  return b.replace(b.remake(node, inputs, {{opt::adj_x, false}, {opt::adj_y, false}}));
}

// BATCH_MATMUL(x, constant [1,1,k,n])  ->  BATCH_MATMUL(x, constant [k,n])
// BATCH_MATMUL(x, constant [3,k,n])    ->  SLICE, a BATCH_MATMUL for each matrix, CONCATENATION
DEFINE_PATTERN(multiply_by_each_matrix,
               "Replaces a BATCH_MATMUL by a constant of rank 3 or more with one for each of up to 16 matrices",
               .ops = {Op::BATCH_MATMUL}) {
  constexpr Dim max_products = 16;
  Tensor *x = node.input(0), *weights = node.input(1);
  if (x->is_constant() || !weights->is_plain_constant() || weights->rank() <= 2) return no_match();
  require_static_operands(node);
  require(!weights->quant().is_per_channel(), in_quotes(weights->name), " is quantised per channel");
  const Shape& result = node.output()->shape();
  const Shape matrix{weights->shape()[weights->rank() - 2], weights->shape().back()};
  if (weights->shape().elements() == matrix.elements())
    return b.replace(b.reshape(b.remake(node, {x, b.reshape(weights, matrix)}).front(), result));

  const Dim count = result.elements(0, result.rank() - 2);
  if (count > max_products) return decline("it has ", count, " matrices, and the limit is ", max_products);
  const auto stacked = [&](Tensor* operand) {
    const Shape shape = with_batch_of(result, operand);
    return b.reshape(repeated_to(b, operand, shape), {1, count, shape[shape.rank() - 2], shape.back()});
  };
  x = stacked(x);
  weights = stacked(weights);
  Tensors products;
  for (Dim i = 0; i < count; ++i)
    products.push_back(b.remake(node, {b.slice(x, 1, i, 1), b.reshape(b.slice(weights, 1, i, 1), matrix)}).front());
  return b.replace(b.reshape(b.concatenate(products, 1), result));
}

// BATCH_MATMUL(x, constant)  ->  BATCH_MATMUL(x, TILE(SLICE(x) * 0) + constant)
DEFINE_PATTERN(compute_constant_matrices,
               "Makes the constant right operand of BATCH_MATMUL non-constant, by adding it to computed zeros",
               .exactness = Exactness::finite_inputs, .ops = {Op::BATCH_MATMUL}) {
  Tensor *x = node.input(0), *weights = node.input(1);
  if (x->is_constant() || !weights->is_plain_constant() || weights->dtype() != DType::FLOAT32) return no_match();
  require_static_floats(node);
  const Shape& shape = weights->shape();
  const Shape image{1, shape.elements(0, shape.rank() - 2), shape[shape.rank() - 2], shape.back()};
  Tensor* zero =
      zeros_from(b, b.reshape(x, {1, 1, x->shape().elements() / x->shape().back(), x->shape().back()}), {1, 1, 1, 1});
  Tensor* computed = b.add(b.make(Op::TILE, {zero, b.int32s(image)}), b.reshape(weights, image));
  return b.replace(b.remake(node, {x, b.reshape(computed, shape)}));
}

// FULLY_CONNECTED(float x, int8 weights with a scale for each row)  ->  RESHAPE, 1x1 CONV_2D, RESHAPE
DEFINE_PATTERN(dynamic_range_as_conv,
               "Replaces a dynamic-range FULLY_CONNECTED that has a scale for each channel with a 1x1 CONV_2D, which "
               "keeps the int8 weights, and on a CPU rounds its input with a zero point",
               .exactness = Exactness::approximate, .effects = {.drops_input_rounding = true},
               .ops = {Op::FULLY_CONNECTED}) {
  const Tensor* weights = node.input(1);
  if (node.input()->dtype() != DType::FLOAT32 || weights->dtype() != DType::INT8 || !weights->is_plain_constant() ||
      !weights->quant().is_per_channel() ||
      node.options[opt::weights_format] != fb::FullyConnectedOptionsWeightsFormat::DEFAULT || ops::has_quant_spec(node))
    return no_match();
  require_static_operands(node);
  return b.replace(by_pointwise_convolution(b, node, true));
}

}  // namespace opfit::transforms
