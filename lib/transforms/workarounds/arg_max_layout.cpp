#include "transforms/workarounds/arg_max_layout.hpp"

#include <algorithm>

#include "transforms/builders/indices.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

// If `steps_left` runs out, the worst is assumed.
bool follows_arg_max(const Tensor* tensor, int& steps_left) {
  const Node* node = tensor != nullptr ? tensor->producer() : nullptr;
  if (node == nullptr || (tensor->dtype() != DType::INT32 && tensor->dtype() != DType::BOOL)) return false;
  const Op op = node->op;
  if (op == Op::RESHAPE || op == Op::CAST || op == Op::GATHER || op == Op::GATHER_ND) return false;
  return is_arg_min_max(*node) || --steps_left < 0 ||
         std::ranges::any_of(node->inputs(), [&](const Tensor* input) { return follows_arg_max(input, steps_left); });
}

}  // namespace

bool has_arg_max_layout(const Tensor& tensor) {
  int steps_left = 64;
  return follows_arg_max(&tensor, steps_left);
}

DEFINE_PATTERN(reshape_search_result, "Puts a RESHAPE between ARG_MAX or ARG_MIN and a later TRANSPOSE",
               .ops = {Op::TRANSPOSE}) {
  Tensor* x = node.input();
  if (!has_arg_max_layout(*x)) return no_match();
  return b.replace(b.remake(node, {{In::data, b.reshape(x, open_shape(x), x->dtype())}}));
}

}  // namespace opfit::transforms
