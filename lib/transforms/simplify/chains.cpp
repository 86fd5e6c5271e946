#include <algorithm>

#include "ops/activation.hpp"
#include "transforms/builders/quantized.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

// The producer of the node's first input, if it is one of `ops`.
const Node* chained_from(const Node& node, std::initializer_list<Op> ops) {
  const Node* first = node.input()->producer();
  return first != nullptr && std::ranges::count(ops, first->op) > 0 ? first : nullptr;
}

std::optional<Integers> permutation_of(const Node& node) {
  if (!node.input(In::permutation)->is_plain_constant()) return std::nullopt;
  Integers order = node.input(In::permutation)->value().integers();
  for (int64_t& axis : order) axis = node.input()->shape().axis(axis);
  return std::ssize(order) == node.input()->rank() ? std::optional(order) : std::nullopt;
}

// Whether the cast preserves every value and keeps integers as integers, so that a following cast is unaffected.
bool widens(DType from, DType to) {
  if (is_float(from)) return is_float(to) && bit_width(to) >= bit_width(from);
  if (!is_integer(from) || !is_integer(to) || from == DType::UINT64 || to == DType::UINT64) return false;
  return ops::range_of(to).min <= ops::range_of(from).min && ops::range_of(to).max >= ops::range_of(from).max;
}

// Whether a QUANTIZE only changes between int8 and uint8, and so keeps every real value.
bool only_flips_sign(const Node& quantize) {
  const Tensor* x = quantize.input();
  if (!is_quantized_byte(x)) return false;
  const Result flipped = with_other_sign(x->dtype(), x->quant());
  return quantize.output()->dtype() == flipped.dtype && quantize.output()->quant() == flipped.quant;
}

}  // namespace

DEFINE_PATTERN(merge_reshapes, "Merges two consecutive RESHAPE, SQUEEZE or EXPAND_DIMS operators into one RESHAPE",
               .ops = {Op::RESHAPE, Op::SQUEEZE, Op::EXPAND_DIMS}) {
  const Node* first = chained_from(node, {Op::RESHAPE, Op::SQUEEZE, Op::EXPAND_DIMS});
  if (first == nullptr) return no_match();
  // RESHAPE has an explicit shape, whereas SQUEEZE and EXPAND_DIMS derive theirs from the input.
  const bool has_own_shape = node.op == Op::RESHAPE && node.optional_input(In::shape) != nullptr &&
                             node.input(In::shape)->is_plain_constant() && node.input(In::shape)->rank() == 1 &&
                             node.input(In::shape)->dtype() == DType::INT32;
  if (has_own_shape && !node.input()->is_static()) return b.replace(b.remake(node, {{In::data, first->input()}}));
  if (!first->input()->is_static() || !node.output()->is_static() || node.output()->rank() == 0) return no_match();
  return b.replace(b.reshape(first->input(), node.output()->shape()));
}

DEFINE_PATTERN(merge_transposes, "Merges two consecutive TRANSPOSEs, or removes both if they cancel",
               .ops = {Op::TRANSPOSE}) {
  const Node* first = chained_from(node, {Op::TRANSPOSE});
  if (first == nullptr) return no_match();
  const auto inner = permutation_of(*first);
  auto order = permutation_of(node);
  if (!inner || !order) return no_match();
  for (int64_t& axis : *order) axis = inner->at(axis);
  return b.replace(b.transpose(first->input(), *order));
}

DEFINE_PATTERN(transpose_as_reshape, "Replaces a TRANSPOSE that moves only axes of size 1 with RESHAPE",
               .ops = {Op::TRANSPOSE}) {
  Tensor* x = node.input();
  auto order = permutation_of(node);
  if (!order || !x->is_static()) return no_match();
  Shape shape;
  for (const int64_t axis : *order) shape.push_back(x->shape()[axis]);
  std::erase_if(*order, [&](int64_t axis) { return x->shape()[axis] == 1; });
  return std::ranges::is_sorted(*order) ? b.replace(b.reshape(x, shape)) : no_match();
}

DEFINE_PATTERN(merge_casts, "Merges a widening CAST with the next CAST, or removes both if they cancel",
               .ops = {Op::CAST}) {
  const Node* first = chained_from(node, {Op::CAST});
  if (first == nullptr || !widens(first->input()->dtype(), node.input()->dtype())) return no_match();
  return b.replace(b.cast(first->input(), node.output()->dtype()));
}

DEFINE_PATTERN(
    cancel_sign_changes,
    "Removes a conversion between int8 and uint8 that the next QUANTIZE undoes, or that only DEQUANTIZE reads",
    .ops = {Op::QUANTIZE, Op::DEQUANTIZE}) {
  const Node* first = chained_from(node, {Op::QUANTIZE});
  if (first == nullptr || !only_flips_sign(*first)) return no_match();
  if (node.op == Op::DEQUANTIZE) return b.replace(b.remake(node, {first->input()}));
  return only_flips_sign(node) ? b.replace(first->input()) : no_match();
}

}  // namespace opfit::transforms
