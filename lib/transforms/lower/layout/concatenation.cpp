// CONCATENATION and PACK.
#include <algorithm>
#include <span>
#include <unordered_map>

#include "transforms/builders/floats.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

constexpr size_t widest_concatenation = 5;

using ConcatenationInputs = std::span<Tensor* const>;

// Groups adjacent inputs into at most `widest_concatenation` groups. Inputs that share a group are copied more than
// once.
std::vector<ConcatenationInputs> concatenation_groups(ConcatenationInputs parts) {
  const auto elements = [](const Tensor* part) { return part->shape().elements(); };
  Dim total = 0;
  for (const Tensor* part : parts) total = checked_add(total, elements(part));
  const auto largest = std::ranges::max_element(parts, {}, elements);
  if (parts.size() > widest_concatenation && elements(*largest) > total / 2)
    return {{parts.begin(), largest}, {largest, largest + 1}, {largest + 1, parts.end()}};

  size_t capacity = 1;
  while (capacity * widest_concatenation < parts.size()) capacity *= widest_concatenation;
  std::vector<ConcatenationInputs> groups;
  for (size_t places = std::min(widest_concatenation, parts.size()); places > 0; --places) {
    groups.push_back(parts.first(std::min(capacity, parts.size() - (places - 1))));
    parts = parts.subspan(groups.back().size());
  }
  return groups;
}

// Each group takes the output's quantisation, so that no value is rescaled twice.
Tensors concatenated_groups(const Node& node, Builder& b, ConcatenationInputs parts) {
  Tensors groups;
  for (const ConcatenationInputs group : concatenation_groups(parts)) {
    if (group.size() == 1) groups.push_back(group[0]);
    if (group.size() > 1) groups.push_back(b.remake(node, concatenated_groups(node, b, group)).front());
  }
  return groups;
}

}  // namespace

// CONCATENATION(x, y, x)  ->  GATHER(CONCATENATION(x, y))
DEFINE_PATTERN(repeats_as_gather, "Concatenates each input of a CONCATENATION once, and repeats them with GATHER",
               .ops = {Op::CONCATENATION}) {
  require_fixed_layout(node, node.output());
  const int axis = node.output()->shape().axis(node.options[opt::axis]);
  if (node.output()->shape()[axis] > largest_new_constant) return no_match();
  std::unordered_map<const Tensor*, Dim> starts;
  Tensors distinct;
  Integers positions;
  Dim length = 0;
  for (Tensor* part : node.inputs()) {
    const auto [start, is_new] = starts.try_emplace(part, length);
    if (is_new) length += distinct.emplace_back(part)->shape()[axis];
    for (Dim i = 0; i < part->shape()[axis]; ++i) positions.push_back(start->second + i);
  }
  if (distinct.size() == node.inputs().size()) return no_match();
  const bool is_plain_copy = distinct.size() == 1 && distinct[0]->quant() == node.output()->quant() &&
                             node.options.activation() == Activation::NONE;
  return b.replace(b.gather(is_plain_copy ? distinct[0] : b.remake(node, distinct).front(), b.int32s(positions), axis));
}

// CONCATENATION(a, b, c, d, e, f)  ->  CONCATENATION(CONCATENATION(a, b), c, d, e, f)
DEFINE_PATTERN(concatenation_as_tree,
               "Replaces CONCATENATION with a tree of CONCATENATIONs, each with 2 to 5 non-empty inputs",
               .ops = {Op::CONCATENATION}) {
  if (node.options.activation() != Activation::NONE || node.input()->rank() == 0) return no_match();
  Tensors parts = node.inputs();
  std::erase_if(parts, [](const Tensor* part) { return part->is_static() && part->shape().elements() == 0; });
  if (parts.size() == 1 && parts[0]->type == node.output()->type) return b.replace(parts[0]);
  if (parts.empty() || (parts == node.inputs() && parts.size() <= widest_concatenation)) return no_match();
  return b.replace(b.remake(node, concatenated_groups(node, b, parts)));
}

// CONCATENATION([1,1,8], [1,4,8])  ->  RESHAPE(CONCATENATION([1,1,1,8], [1,1,4,8]))
DEFINE_PATTERN(concatenate_at_rank_4, "Runs a CONCATENATION of real values that has a constant input at rank 4",
               .ops = {Op::CONCATENATION}) {
  const Shape& result = node.output()->shape();
  if (result.rank() >= 4 || !node.output()->type.is_real() || std::ranges::none_of(node.inputs(), &Tensor::is_constant))
    return no_match();
  require_static_operands(node);
  Tensors parts = node.inputs();
  for (Tensor*& part : parts) part = b.reshape(part, part->shape().widened(4));
  const int axis = result.axis(node.options[opt::axis]) + 4 - result.rank();
  return b.replace(b.reshape(b.remake(node, parts, {{opt::axis, axis}}).front(), result));
}

// CONCATENATION(x, c)  ->  CONCATENATION(x, SLICE(x) * 0 + c)
DEFINE_PATTERN(compute_constant_parts,
               "Makes a constant input of CONCATENATION non-constant, by adding it to a zeroed slice of another input",
               .exactness = Exactness::finite_inputs, .ops = {Op::CONCATENATION}) {
  Tensors parts = node.inputs();
  const auto computed = std::ranges::find_if_not(parts, &Tensor::is_constant);
  if (computed == parts.end() || std::ranges::none_of(parts, &Tensor::is_constant)) return no_match();
  require_static_floats(node);
  for (Tensor*& part : parts)
    if (part->is_constant()) part = b.add(zeros_from(b, *computed, part->shape()), part);
  return b.replace(b.remake(node, parts));
}

// PACK(a, b)  ->  RESHAPE(CONCATENATION(a, b)); for a new last axis, the inputs are reshaped instead
DEFINE_PATTERN(pack_as_concatenation, "Replaces PACK with CONCATENATION and RESHAPE", .ops = {Op::PACK}) {
  require_fixed_layout(node, node.input());
  const Tensor* y = node.output();
  const int axis = y->shape().axis(node.options[opt::axis]);
  Tensors parts;
  for (Tensor* x : node.inputs()) {
    if (x->quant() != y->quant() && !is_float(x->dtype()))
      return decline("an input and the output are quantised differently");
    parts.push_back(axis < x->rank() ? x : b.reshape(x, y->shape().with(axis, 1)));
  }
  return b.replace(b.reshape(b.concatenate(parts, axis), y->shape()));
}

}  // namespace opfit::transforms
