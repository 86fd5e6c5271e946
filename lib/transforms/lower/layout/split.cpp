// SPLIT, SPLIT_V and UNPACK.
#include <algorithm>

#include "transforms/builders/indices.hpp"
#include "transforms/builders/matrices.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

constexpr Dim widest_even_split = 4;
constexpr size_t max_split_slices = 4096;

struct SplitOperands {
  Tensor* x;
  int axis;
};

SplitOperands split_operands(const Node& node) {
  const int axis = constant_axis(node);
  require(node.op == Op::SPLIT || node.input(In::sizes)->is_plain_constant(), "the sizes are not constant");
  require_fixed_layout(node, node.input(In::data));
  return {node.input(In::data), axis};
}

Tensors split_evenly(Builder& b, Tensor* x, int axis, Dim count) {
  if (count == 1) return {x};
  return b.make_all(Op::SPLIT, {b.int32(axis), x}, {{opt::num_splits, count}}, std::vector<Result>(count));
}

Outcome replace_by_parts(const Node& node, Builder& b, Tensors parts) {
  for (size_t i = 0; i < parts.size(); ++i)
    parts[i] = node.output(i)->is_used() ? stored_as(b, parts[i], node.output(i)) : nullptr;
  return b.replace(parts);
}

}  // namespace

// SPLIT_V(x, {2, -1, 0})  ->  SPLIT_V(x, {2, 5}), if nothing reads the empty part
DEFINE_PATTERN(explicit_split_sizes, "Resolves a size of -1 in SPLIT_V, and removes unused empty outputs",
               .ops = {Op::SPLIT_V}) {
  if (!are_parameters_constant(node) || !has_known_shape(*node.input()) ||
      std::ranges::min(node.input(In::sizes)->value().integers()) > 0)
    return no_match();
  const int axis = constant_axis(node);
  Integers sizes;
  std::vector<Result> results;
  for (const Tensor* part : node.outputs()) {
    const Dim size = part->shape()[axis];
    if (size == 0 && part->is_used()) return decline("the part ", in_quotes(part->name), " is empty");
    if (size == 0) continue;
    sizes.push_back(size);
    results.push_back(Result::like(part));
  }
  if (sizes.empty()) return no_match();
  Tensors parts = b.make_all(Op::SPLIT_V, {node.input(), b.int32s(sizes), b.int32(axis)},
                             {{opt::num_splits, sizes.size()}}, results);
  for (size_t i = 0; i < node.outputs().size(); ++i)
    if (node.output(i)->shape()[axis] == 0) parts.insert(parts.begin() + static_cast<Dim>(i), nullptr);
  return b.replace(parts);
}

// SPLIT(x) into 6  ->  SPLIT(x) into 3, and each of those into 2
DEFINE_PATTERN(split_as_tree, "Replaces an even SPLIT or SPLIT_V of up to 16 parts with SPLITs into 2, 3 or 4",
               .ops = {Op::SPLIT, Op::SPLIT_V}) {
  const auto [x, axis] = split_operands(node);
  Dim count = std::ssize(node.outputs());
  if (node.op == Op::SPLIT && count <= widest_even_split) return no_match();
  // Each level copies everything again, so slices are faster than a deep tree.
  if (count > widest_even_split * widest_even_split) return no_match();
  for (const Tensor* output : node.outputs())
    if (!output->is_used() || output->type != node.output()->type || output->quant() != x->quant()) return no_match();
  Tensors parts{x};
  for (Dim ways = widest_even_split; ways > 1; --ways)
    for (; count % ways == 0; count /= ways) {
      Tensors smaller;
      for (Tensor* part : parts) std::ranges::copy(split_evenly(b, part, axis, ways), std::back_inserter(smaller));
      parts = std::move(smaller);
    }
  return count == 1 ? b.replace(parts) : no_match();
}

// SPLIT(x)  ->  SLICE(x) for each output that is used
DEFINE_PATTERN(split_as_slices, "Replaces SPLIT or SPLIT_V with one SLICE for each used output",
               .ops = {Op::SPLIT, Op::SPLIT_V}) {
  const auto [x, axis] = split_operands(node);
  if (node.outputs().size() > max_split_slices) return decline("it has more than ", max_split_slices, " outputs");
  Tensors parts;
  Dim begin = 0;
  for (const Tensor* output : node.outputs()) {
    const Dim length = output->shape()[axis];
    parts.push_back(output->is_used() ? take_range(b, x, axis, {begin, length, 1}) : nullptr);
    begin += length;
  }
  return replace_by_parts(node, b, parts);
}

// UNPACK(x)  ->  SPLIT(x), and a RESHAPE of each part
DEFINE_PATTERN(unpack_as_split, "Replaces UNPACK with SPLIT and RESHAPE", .ops = {Op::UNPACK}) {
  Tensor* x = node.input();
  require_fixed_layout(node, x);
  const int axis = x->shape().axis(node.options[opt::axis]);
  return replace_by_parts(node, b, split_evenly(b, x, axis, std::ssize(node.outputs())));
}

}  // namespace opfit::transforms
