#include <algorithm>

#include "transforms/builders/floats.hpp"
#include "transforms/builders/matrices.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

// The shape of the operand's matrices, behind the result's batch axes.
Shape with_batch_of(const Shape& result, const Tensor* operand) {
  Shape shape = operand->shape().widened(result.rank());
  std::copy_n(result.begin(), result.rank() - 2, shape.begin());
  return shape;
}

}  // namespace

DEFINE_PATTERN(transpose_one_adjoint, "Replaces adj_x with a TRANSPOSE in a BATCH_MATMUL that has both adj_x and adj_y",
               .ops = {Op::BATCH_MATMUL}) {
  if (!node.options[opt::adj_x] || !node.options[opt::adj_y] || !has_known_input_shapes(node)) return no_match();
  return b.replace(with_adjoints_transposed(b, node, false));
}

// BATCH_MATMUL(a, b) with adj_y  ->  BATCH_MATMUL(a, TRANSPOSE(b))
DEFINE_PATTERN(adjoints_as_transposes, "Replaces adj_x and adj_y of BATCH_MATMUL with TRANSPOSE",
               .ops = {Op::BATCH_MATMUL}) {
  if (!node.options[opt::adj_x] && !node.options[opt::adj_y]) return no_match();
  require_static_operands(node);
  return b.replace(with_adjoints_transposed(b, node, true));
}

// BATCH_MATMUL(a, b)  ->  RESHAPE(BATCH_MATMUL(a, b)), with one batch axis on both sides
DEFINE_PATTERN(one_batch_axis, "Merges the batch axes of a BATCH_MATMUL of rank 5 or more", .ops = {Op::BATCH_MATMUL}) {
  Tensors inputs = node.inputs();
  if (node.output()->rank() <= 4) return no_match();
  require_static_operands(node);
  const Shape& result = node.output()->shape();
  const int batch_rank = result.rank() - 2;
  for (Tensor*& input : inputs) {
    require(!input->quant().is_per_channel(), in_quotes(input->name), " is quantised per channel");
    Shape shape = input->shape().widened(result.rank());
    if (shape.elements(0, batch_rank) > 1) {
      std::copy_n(result.begin(), batch_rank, shape.begin());
      input = repeated_to(b, input, shape);
    }
    input = b.reshape(input, {shape.elements(0, batch_rank), shape[batch_rank], shape.back()});
  }
  return b.replace(b.reshape(b.remake(node, inputs).front(), result));
}

// BATCH_MATMUL([3,m,k], [k,n])  ->  RESHAPE(BATCH_MATMUL([1,3,m,k], TILE([1,1,k,n])))
DEFINE_PATTERN(equalize_batches, "Gives both operands of BATCH_MATMUL rank 4 and the same batch axes",
               .ops = {Op::BATCH_MATMUL}) {
  if (node.output()->rank() > 4) return no_match();
  require_static_operands(node);
  const Shape result = node.output()->shape().widened(4);
  Tensors inputs = node.inputs();
  for (Tensor*& input : inputs) {
    require(!input->quant().is_per_channel(), in_quotes(input->name), " is quantised per channel");
    input = tiled_to(b, input, input->shape().widened(4).with(0, result[0]).with(1, result[1]));
  }
  return inputs == node.inputs() ? no_match()
                                 : b.replace(b.reshape(b.remake(node, inputs).front(), node.output()->shape()));
}

// BATCH_MATMUL(constant, x)  ->  TRANSPOSE(BATCH_MATMUL(x transposed, constant transposed))
DEFINE_PATTERN(constant_on_the_right,
               "Swaps and transposes the operands of a BATCH_MATMUL whose left operand is constant",
               .ops = {Op::BATCH_MATMUL}) {
  if (!node.input(In::lhs)->is_constant() || node.input(In::rhs)->is_constant()) return no_match();
  if (node.input(In::lhs)->dtype() != node.input(In::rhs)->dtype()) return no_match();
  const Settings adjoints{{opt::adj_x, !node.options[opt::adj_y]}, {opt::adj_y, !node.options[opt::adj_x]}};
  Tensor* product = b.remake(node, {node.input(In::rhs), node.input(In::lhs)}, adjoints).front();
  return b.replace(with_last_axes_swapped(b, product));
}

// BATCH_MATMUL(x, constant [1,1,k,n])  ->  BATCH_MATMUL(x, constant [k,n])
// BATCH_MATMUL(x, constant [3,k,n])    ->  SLICE, a BATCH_MATMUL for each matrix, CONCATENATION
DEFINE_PATTERN(multiply_by_each_matrix,
               "Replaces a BATCH_MATMUL by a constant of rank 3 or more with one for each of up to 16 matrices",
               .ops = {Op::BATCH_MATMUL}) {
  constexpr Dim max_products = 16;
  Tensor *x = node.input(In::lhs), *weights = node.input(In::rhs);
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
  Tensor *x = node.input(In::lhs), *weights = node.input(In::rhs);
  if (x->is_constant() || !weights->is_plain_constant() || weights->dtype() != DType::FLOAT32) return no_match();
  require_static_floats(node);
  const Shape& shape = weights->shape();
  const Shape image{1, shape.elements(0, shape.rank() - 2), shape[shape.rank() - 2], shape.back()};
  Tensor* zero =
      zeros_from(b, b.reshape(x, {1, 1, x->shape().elements() / x->shape().back(), x->shape().back()}), {1, 1, 1, 1});
  Tensor* computed = b.add(b.make(Op::TILE, {zero, b.int32s(image)}), b.reshape(weights, image));
  return b.replace(b.remake(node, {x, b.reshape(computed, shape)}));
}

// BATCH_MATMUL(a [m,k], b [k,n])  ->  SUM(MUL(a [m,1,k], b [1,n,k])) over k
DEFINE_PATTERN(product_by_sum,
               "Replaces a BATCH_MATMUL, such as attention's, with MUL and SUM. For int8 they work in int16",
               .exactness = Exactness::approximate, .ops = {Op::BATCH_MATMUL}) {
  require_static_operands(node);
  const Tensor* y = node.output();
  const bool is_quantized = y->type.is_quantized();
  if (y->dtype() != (is_quantized ? DType::INT8 : DType::FLOAT32)) return no_match();
  const Dim batch = y->shape().elements(0, y->rank() - 2);
  Tensors sides;
  double peak = 1;
  for (Tensor* x : node.inputs()) {
    if (x->dtype() != y->dtype() || x->quant().is_per_channel()) return no_match();
    const bool is_left = sides.empty();
    if (is_left ? node.options[opt::adj_x] : !node.options[opt::adj_y]) x = with_last_axes_swapped(b, x);
    const Shape shape = with_batch_of(y->shape(), x);
    const Dim rows = shape[shape.rank() - 2];
    x = b.reshape(repeated_to(b, x, shape), {batch, is_left ? rows : 1, is_left ? 1 : rows, shape.back()});
    if (is_quantized) {
      const auto zero = static_cast<double>(x->quant().zero_point());
      peak *= std::max(127 - zero, 128 + zero) * x->quant().scale();
      x = b.make(Op::QUANTIZE, {x}, {}, {DType::INT16, Quantization::per_tensor(x->quant().scale() / 128, 0)});
    }
    sides.push_back(x);
  }
  if (y->shape().elements() * sides[0]->shape().back() > largest_new_constant)
    return decline("it has too many products");
  const auto wide = [&](double scale) {
    return is_quantized ? Result(DType::INT16, Quantization::per_tensor(static_cast<float>(scale), 0)) : Result();
  };
  Tensor* products = b.make(Op::MUL, sides, {}, wide(peak / INT16_MAX));
  Tensor* sums = b.make(Op::SUM, {products, b.int32s({3})}, {}, wide(y->quant().scale() / 128));
  return b.replace(b.reshape(is_quantized ? b.make(Op::QUANTIZE, {sums}, {}, Result::like(y)) : sums, y->shape()));
}

}  // namespace opfit::transforms
