#include <algorithm>

#include "rewrite/rewriter.hpp"
#include "transforms/patterns.hpp"
#include "transforms/workarounds/overwrites.hpp"

namespace opfit::transforms {
namespace {

bool is_constant_with(const Tensor* tensor, bool (*holds)(const Integers&)) {
  return tensor->is_plain_constant() && is_integer(tensor->dtype()) && holds(tensor->value().integers());
}

// Assumes that the output has the input's type and shape.
bool keeps_every_element(const Node& node) {
  switch (node.op) {
    case Op::TRANSPOSE:
      return is_constant_with(node.input(In::permutation),
                              [](const Integers& order) { return order[0] == 0 && std::ranges::is_sorted(order); });
    case Op::STRIDED_SLICE:
      return is_constant_with(node.input(In::strides),
                              [](const Integers& strides) { return std::ranges::min(strides) > 0; });
    case Op::CONCATENATION:
      return node.inputs().size() == 1 && node.options.activation() == Activation::NONE;
    case Op::MAXIMUM:
    case Op::MINIMUM:
      return node.input(In::lhs) == node.input(In::rhs);
    case Op::SLICE:
      return !may_guard_against_overwrite(node);
    case Op::RESHAPE:
      return !node.output()->is_exposed();  // it is already the cheapest copy
    default:
      return true;
  }
}

}  // namespace

DEFINE_PATTERN(remove_no_op, "Removes operators that do nothing",
               .ops = {Op::RESHAPE, Op::SQUEEZE, Op::TRANSPOSE, Op::CAST, Op::SLICE, Op::STRIDED_SLICE,
                       Op::CONCATENATION, Op::SPLIT, Op::SPLIT_V, Op::PAD, Op::PADV2, Op::MIRROR_PAD, Op::TILE,
                       Op::BROADCAST_TO, Op::MAXIMUM, Op::MINIMUM}) {
  Tensor* x = node.input(In::data);
  const Tensor* y = node.output();
  const bool has_parameters = std::ranges::all_of(node.inputs(), [&](const Tensor* input) {
    return input == x || (input != nullptr && input->is_plain_constant() && !input->data.empty());
  });
  if (node.outputs().size() != 1 || !has_parameters) return no_match();
  if (x->type != y->type || !x->is_static() || !y->is_static() || x->rank() == 0) return no_match();
  return keeps_every_element(node) ? b.replace(x) : no_match();
}

}  // namespace opfit::transforms
