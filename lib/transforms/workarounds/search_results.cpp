#include "transforms/workarounds/search_results.hpp"

#include <algorithm>

#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

// `room` keeps the walk short. When it runs out, the answer is yes.
bool follows_search(const Tensor* tensor, int& room) {
  const Node* node = tensor != nullptr ? tensor->producer() : nullptr;
  if (node == nullptr || (tensor->dtype() != DType::INT32 && tensor->dtype() != DType::BOOL)) return false;
  const Op op = node->op;
  if (op == Op::RESHAPE || op == Op::CAST || op == Op::GATHER || op == Op::GATHER_ND) return false;
  return op == Op::ARG_MAX || op == Op::ARG_MIN || --room < 0 ||
         std::ranges::any_of(node->inputs(), [&](const Tensor* input) { return follows_search(input, room); });
}

}  // namespace

bool has_search_layout(const Tensor& tensor) {
  int room = 64;
  return follows_search(&tensor, room);
}

DEFINE_PATTERN(reshape_search_result, "Puts a RESHAPE between ARG_MAX or ARG_MIN and a later TRANSPOSE",
               .ops = {Op::TRANSPOSE}) {
  Tensor* x = node.input();
  if (!has_search_layout(*x)) return no_match();
  return b.replace(b.remake(node, {b.reshape(x, open_shape(x), x->dtype()), node.input(1)}));
}

}  // namespace opfit::transforms
