#include "transforms/workarounds/repeated_operands.hpp"

#include <algorithm>

#include "transforms/builders/indices.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/builders/windows.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

bool is_reshaped(const Tensor* tensor) {
  const Node* node = tensor->producer();
  return node != nullptr && ops::is_view(*node);
}

// The result of the first of the reshapes that lead to the tensor, or else the tensor.
const Tensor* first_reshaped(const Tensor* tensor) {
  constexpr int longest_chain = 8;  // `convert` merges them into one
  for (int step = 0; step < longest_chain && is_reshaped(tensor) && is_reshaped(tensor->producer()->input()); ++step)
    tensor = tensor->producer()->input();
  return tensor;
}

bool is_repeat(const Tensor* earlier, const Tensor* later) {
  return earlier != nullptr && later != nullptr && !later->is_constant() &&
         first_reshaped(earlier) == first_reshaped(later);
}

}  // namespace

std::optional<size_t> repeated_operand(const Node& node) {
  for (size_t later = 1; later < node.inputs().size(); ++later)
    for (size_t earlier = 0; earlier < later; ++earlier)
      if (is_repeat(node.inputs()[earlier], node.inputs()[later])) return later;
  return std::nullopt;
}

std::vector<Op> operators_that_lose_repeats() {
  using enum fb::BuiltinOperator;
  return {SUB,        DIV,          FLOOR_DIV,       POW,         MAXIMUM,    MINIMUM,   SQUARED_DIFFERENCE,
          PRELU,      BATCH_MATMUL, FULLY_CONNECTED, GATHER,      EQUAL,      NOT_EQUAL, LESS,
          LESS_EQUAL, GREATER,      GREATER_EQUAL,   LOGICAL_AND, LOGICAL_OR, SELECT,    SELECT_V2};
}

// OP(x, x)  ->  OP(x, GATHER(x, [0, 1, ...]))
DEFINE_PATTERN(copy_repeated_operand, "Copies a tensor with GATHER where one operator reads it twice",
               .ops = operators_that_lose_repeats()) {
  const std::optional<size_t> repeat = repeated_operand(node);
  if (!repeat) return no_match();
  Tensors inputs = node.inputs();
  Tensor* x = inputs[*repeat];
  require_fixed_layout(node, x);
  const Shape shape = x->shape().widened(std::max(x->rank(), 1));
  const int axis = static_cast<int>(std::ranges::min_element(shape) - shape.begin());
  Tensor* all = counting(b, {shape[axis]});
  inputs[*repeat] = b.reshape(b.gather(b.reshape(x, shape), all, axis), x->shape());
  return b.replace(b.remake(node, inputs));
}

}  // namespace opfit::transforms
