// Saves work on the right operand of a BATCH_MATMUL, which in attention is the whole cache of keys or values.
#include "transforms/patterns.hpp"
#include "transforms/simplify/matching.hpp"
#include "transforms/simplify/transposes.hpp"

namespace opfit::transforms {
namespace {

Shape matrix_of(const Tensor* x) { return {x->shape().end() - 2, x->shape().end()}; }

// The operator behind the right operand, past any reshaping of the batch axes. The product must be a static float one
// that pairs its matrices one to one.
const Node* source_of_matrices(const Node& product, std::initializer_list<Op> ops) {
  const Tensor *left = product.input(In::lhs), *right = product.input(In::rhs);
  if (!has_known_input_shapes(product) || left->dtype() != DType::FLOAT32 || right->dtype() != DType::FLOAT32 ||
      right->shape().elements() == 0 || left->rank() != right->rank() ||
      !std::equal(left->shape().begin(), left->shape().end() - 2, right->shape().begin()))
    return nullptr;
  if (const Node* view = sole_producer(right, {Op::RESHAPE});
      view != nullptr && view->input()->rank() >= 2 && matrix_of(view->input()) == matrix_of(right))
    right = view->input();
  const Node* source = sole_producer(right, ops);
  return source != nullptr && has_known_input_shapes(*source) ? source : nullptr;
}

}  // namespace

// BATCH_MATMUL(x, TRANSPOSE(y))  ->  BATCH_MATMUL(x, y) with adj_y
DEFINE_PATTERN(fold_transpose_into_product, "Folds a TRANSPOSE of matrices into the float BATCH_MATMUL after it",
               .ops = {Op::BATCH_MATMUL}) {
  const Node* transpose = source_of_matrices(node, {Op::TRANSPOSE});
  const std::optional<Integers> order = transpose != nullptr ? transposition_of(transpose->output()) : std::nullopt;
  if (!order || !std::is_sorted(order->begin(), order->end() - 2) || order->back() != std::ssize(*order) - 2 ||
      order->end()[-2] != std::ssize(*order) - 1)
    return no_match();
  Shape shape = node.input(In::rhs)->shape();
  std::swap(shape.end()[-2], shape.back());
  return b.replace(
      b.remake(node, {{In::rhs, b.reshape(transpose->input(), shape)}}, {{opt::adj_y, !node.options[opt::adj_y]}}));
}

// BATCH_MATMUL(x, y * c)  ->  BATCH_MATMUL(x * c, y)
DEFINE_PATTERN(scale_smaller_factor,
               "Moves a MUL by a scalar from one operand of a BATCH_MATMUL to the other, if that is smaller",
               .exactness = Exactness::within_rounding, .ops = {Op::BATCH_MATMUL}) {
  const Node* scaling = source_of_matrices(node, {Op::MUL});
  Tensor *left = node.input(In::lhs), *right = node.input(In::rhs);
  const std::optional<double> factor = scaling != nullptr ? scalar_value(scaling->input(In::rhs)) : std::nullopt;
  // A factor near 1 cannot make either operand overflow or vanish.
  if (!factor || !(std::abs(*factor) <= 1 && std::abs(*factor) >= 0x1p-10) ||
      scaling->options.activation() != Activation::NONE || left->shape().elements() >= right->shape().elements())
    return no_match();
  return b.replace(b.remake(node, {{In::lhs, b.mul(left, b.scalar(static_cast<float>(*factor)))},
                                   {In::rhs, b.reshape(scaling->input(In::lhs), right->shape())}}));
}

// BATCH_MATMUL(x, BROADCAST_TO(y))  ->  RESHAPE(BATCH_MATMUL(RESHAPE(x), y))
DEFINE_PATTERN(group_product,
               "Multiplies all the matrices that share a right operand at once, in place of repeating that operand, as "
               "grouped-query attention does",
               .ops = {Op::BATCH_MATMUL}) {
  const Node* repeat = source_of_matrices(node, {Op::BROADCAST_TO, Op::TILE});
  if (repeat == nullptr || node.options[opt::adj_x] || repeat->output()->rank() < 3) return no_match();
  const Shape &repeated = repeat->output()->shape(), matrix = matrix_of(repeat->output());
  if (repeat->input()->shape().widened(repeated.rank()) != repeated.with(repeated.rank() - 3, 1)) return no_match();
  const Dim groups = repeated.elements(0, repeated.rank() - 3);
  Tensor* left = node.input(In::lhs);
  const Dim depth = left->shape().back();
  const Tensors grouped = b.remake(node, {b.reshape(left, {groups, left->shape().elements() / groups / depth, depth}),
                                          b.reshape(repeat->input(), {groups, matrix[0], matrix[1]})});
  return b.replace(b.reshape(grouped[0], node.output()->shape()));
}

}  // namespace opfit::transforms
