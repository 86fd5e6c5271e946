// ARG_MAX and ARG_MIN of a vector, and the readers of their result, for backends without scalars.
#include "transforms/builders/indices.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

bool is_arg_extreme_of_vector(const Node& node) {
  return is_arg_min_max(node) && node.input()->rank() == 1 && has_known_shape(*node.input());
}

// Reshapes the vector to a column, since only the first axis may be long.
Tensor* arg_extreme_of_column(const Node& node, Builder& b) {
  return b.remake(node, {b.reshape(node.input(), {node.input()->shape()[0], 1}), b.int32(0)}).front();
}

// The scalar as a one-element vector, if it comes from ARG_MAX, ARG_MIN or RESHAPE, perhaps through CASTs. Otherwise
// null.
Tensor* scalar_as_vector(const Tensor* x, Builder& b, int max_depth = 3) {
  const Node* producer = x->producer();
  if (x->rank() != 0 || producer == nullptr || max_depth == 0) return nullptr;
  if (is_arg_extreme_of_vector(*producer)) return arg_extreme_of_column(*producer, b);
  if (producer->op == Op::RESHAPE && producer->input()->rank() > 0 && producer->input()->is_static() &&
      producer->input()->shape().elements() == 1)
    return b.reshape(producer->input(), {1});
  Tensor* source = producer->op == Op::CAST ? scalar_as_vector(producer->input(), b, max_depth - 1) : nullptr;
  return source != nullptr ? b.remake(*producer, {source}).front() : nullptr;
}

}  // namespace

// ARG_MAX([n])  ->  RESHAPE(ARG_MAX([n, 1]), [])
DEFINE_PATTERN(search_vector_as_column,
               "Runs ARG_MAX or ARG_MIN of a vector on an [n, 1] matrix, and reshapes the result to a scalar",
               .ops = {Op::ARG_MAX, Op::ARG_MIN}) {
  return is_arg_extreme_of_vector(node) ? b.replace(b.reshape(arg_extreme_of_column(node, b), {})) : no_match();
}

// GATHER(table, ARG_MAX([n]))  ->  RESHAPE(GATHER(table, ARG_MAX([n, 1])))
DEFINE_PATTERN(read_scalar_as_vector,
               "Replaces an operand that is a scalar index or a reshaped scalar with a one-element vector",
               .ops = {Op::GATHER, Op::ONE_HOT, Op::RESHAPE, Op::EXPAND_DIMS, Op::ADD, Op::SUB, Op::MUL, Op::DIV,
                       Op::MAXIMUM, Op::MINIMUM, Op::EQUAL, Op::NOT_EQUAL, Op::LESS, Op::LESS_EQUAL, Op::GREATER,
                       Op::GREATER_EQUAL}) {
  if (node.output()->rank() == 0 || !node.output()->is_static()) return no_match();
  Tensors inputs = node.inputs();
  const bool has_parameters = node.op == Op::ONE_HOT || node.op == Op::RESHAPE || node.op == Op::EXPAND_DIMS;
  for (size_t i = 0; i < (has_parameters ? 1 : inputs.size()); ++i)
    if (Tensor* vector = scalar_as_vector(node.input(i), b)) inputs[i] = vector;
  if (inputs == node.inputs()) return no_match();
  const bool only_reshapes = node.op == Op::RESHAPE || node.op == Op::EXPAND_DIMS;
  return b.replace(b.reshape(only_reshapes ? inputs[0] : b.remake(node, inputs).front(), node.output()->shape()));
}

}  // namespace opfit::transforms
