#include "transforms/lower/ranks/merged_axes.hpp"

#include <algorithm>
#include <numeric>

#include "ops/inference.hpp"
#include "rewrite/rewriter.hpp"
#include "transforms/builders/floats.hpp"
#include "transforms/builders/indices.hpp"
#include "transforms/builders/matrices.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

constexpr int merged_rank = 4;

// Each merged_* function computes a node's elements, in the same order, with operators of lower rank.

Tensor* merged_tile(const Node& node, Builder& b) {
  Tensor* x = node.input();
  const Shape& result = node.output()->shape();
  Shape shape = x->shape().widened(result.rank());
  for (int axis = result.rank() - 1; axis >= 0; --axis) {
    if (result[axis] == shape[axis]) continue;
    x = b.make(Op::TILE, {b.reshape(x, shape.around(axis)), b.int32s({1, result[axis] / shape[axis], 1})});
    shape[axis] = result[axis];
  }
  require(x->quant() == node.output()->quant(), "its input and output are quantised differently");
  return x;
}

// Merges axes that stay adjacent. If the rank is still too high, moves the axes into place one at a time.
Tensor* merged_transpose(const Node& node, Builder& b) {
  Tensor* x = node.input();
  const auto [sizes, order] = merged_permutation(x->shape(), node.input(In::permutation)->value().integers());
  if (sizes.rank() <= 1) return x;
  if (sizes.rank() <= merged_rank) return b.transpose(b.reshape(x, sizes), order);
  Shape now = sizes;
  Integers axes(order.size());
  std::iota(axes.begin(), axes.end(), 0);
  for (int to = 0; to < now.rank(); ++to) {
    const int from = static_cast<int>(std::ranges::find(axes, order[to]) - axes.begin());
    if (from == to) continue;
    x = b.reshape(x, {now.elements(0, to), now.elements(to, from), now[from], now.elements(from + 1, now.rank())});
    x = b.transpose(x, {0, 2, 1, 3});
    std::rotate(axes.begin() + to, axes.begin() + from, axes.begin() + from + 1);
    std::rotate(now.begin() + to, now.begin() + from, now.begin() + from + 1);
  }
  return x;
}

Tensor* merged_concatenation(const Node& node, Builder& b) {
  const int axis = node.output()->shape().axis(node.options[opt::axis]);
  Tensors parts = node.inputs();
  for (Tensor*& part : parts) part = b.reshape(part, part->shape().around(axis));
  return b.remake(node, parts, {{opt::axis, 1}}).front();
}

Tensor* merged_slice(const Node& node, Builder& b) {
  const Integers begins = node.input(In::begin)->value().integers();
  Tensor* x = node.input();
  Shape shape = x->shape();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const Dim size = node.output()->shape()[axis];
    if (size == shape[axis]) continue;
    x = b.slice(b.reshape(x, shape.around(axis)), 1, begins.at(axis), size);
    shape[axis] = size;
  }
  return x;
}

Tensor* merged_pad(const Node& node, Builder& b) {
  const Integers amounts = constant_integers(node.input(In::paddings), "the paddings");
  Tensor* x = node.input();
  Shape shape = x->shape();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (node.output()->shape()[axis] == shape[axis]) continue;
    x = b.reshape(x, shape.around(static_cast<int>(axis)));
    Tensor* paddings = b.int32s({0, 0, amounts.at(2 * axis), amounts.at(2 * axis + 1), 0, 0}, {3, 2});
    x = b.remake(node, {{In::data, x}, {In::paddings, paddings}}).front();
    shape[axis] = node.output()->shape()[axis];
  }
  return x;
}

Tensor* merged_softmax(const Node& node, Builder& b) {
  const Shape& shape = node.input()->shape();
  return b.remake(node, {b.reshape(node.input(), {shape.elements() / shape.back(), shape.back()})}).front();
}

Tensor* merged_arg_max(const Node& node, Builder& b) {
  const Shape& shape = node.input()->shape();
  const Shape merged = shape.around(constant_axis(node));
  return b.remake(node, {b.reshape(node.input(), merged.with_inserted(2, 1)), b.int32(1)}).front();
}

bool has_too_many_axes(const Node& node) { return std::max(node.input()->rank(), node.output()->rank()) > merged_rank; }

Tensor* merged_result(const Node& node, Builder& b) {
  require_static_operands(node);
  if (node.op == Op::TRANSPOSE || node.op == Op::SLICE || is_arg_min_max(node))
    for (size_t i = 1; i < node.inputs().size(); ++i)
      require(node.input(i)->is_plain_constant(), in_quotes(node.input(i)->name), " is computed");
  for (const Tensors* side : {&node.inputs(), &node.outputs()})
    for (const Tensor* tensor : *side)
      require(!tensor->quant().is_per_channel(), in_quotes(tensor->name), " is quantised per channel");
  switch (node.op) {
    case Op::TRANSPOSE:
      return merged_transpose(node, b);
    case Op::CONCATENATION:
      return merged_concatenation(node, b);
    case Op::SLICE:
      return merged_slice(node, b);
    case Op::PAD:
    case Op::PADV2:
      return merged_pad(node, b);
    case Op::SOFTMAX:
      return merged_softmax(node, b);
    case Op::ARG_MAX:
    case Op::ARG_MIN:
      return merged_arg_max(node, b);
    case Op::TILE:
    case Op::BROADCAST_TO:
      return merged_tile(node, b);
    default:
      return b.remake(node, merged_operands(node, b, merged_rank)).front();
  }
}

std::vector<Op> mergeable_operators() {
  std::vector<Op> all = ops::operators_with(ops::elementwise);
  std::erase(all, Op::SELECT);  // a condition of rank 1 selects rows
  all.insert(all.end(), {Op::TRANSPOSE, Op::CONCATENATION, Op::SLICE, Op::PAD, Op::PADV2, Op::SOFTMAX, Op::ARG_MAX,
                         Op::ARG_MIN, Op::TILE, Op::BROADCAST_TO});
  return all;
}

}  // namespace

Permutation merged_permutation(const Shape& shape, const Integers& order) {
  struct Run {
    int first;
    int end;
    Dim size;
  };
  std::vector<Run> runs;
  for (const int64_t signed_axis : order) {
    const int axis = shape.axis(signed_axis);
    if (shape[axis] == 1) continue;
    if (runs.empty() || axis < runs.back().end || shape.elements(runs.back().end, axis) > 1)
      runs.push_back({axis, axis, 1});
    runs.back().end = axis + 1;
    runs.back().size *= shape[axis];
  }
  Permutation merged{Shape(runs.size(), 1), {}};
  for (const Run& run : runs) {
    merged.order.push_back(std::ranges::count_if(runs, [&](const Run& other) { return other.first < run.first; }));
    merged.sizes[merged.order.back()] = run.size;
  }
  return merged;
}

// Neighbouring axes merge if the same operands broadcast along them.
Tensors merged_operands(const Node& node, Builder& b, int max_axes) {
  const Shape& result = node.output()->shape();
  Tensors inputs = node.inputs();
  std::vector<Shape> full;
  for (const Tensor* input : inputs) full.push_back(input->shape().widened(result.rank()));
  std::vector<Shape> merged(inputs.size(), Shape{1});
  int previous = -1;
  for (int axis = 0; axis < result.rank(); ++axis) {
    if (result[axis] == 1) continue;
    const auto goes_on = [&](const Shape& shape) { return (shape[axis] == 1) == (shape[previous] == 1); };
    const bool merges = previous < 0 || std::ranges::all_of(full, goes_on);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!merges) merged[i].push_back(1);
      merged[i].back() *= full[i][axis];
    }
    previous = axis;
  }
  // If too many groups are left, the first two are broadcast by copying, and then merge as well.
  while (merged[0].rank() > max_axes) {
    for (const int axis : {0, 1}) {
      const Dim size = std::ranges::max(merged, {}, [&](const Shape& shape) { return shape[axis]; })[axis];
      for (size_t i = 0; i < inputs.size(); ++i) {
        if (merged[i][axis] == size) continue;
        inputs[i] = tiled(b, b.reshape(inputs[i], merged[i].around(axis)), 1, size);
        merged[i][axis] = size;
      }
    }
    for (Shape& shape : merged) shape = shape.with(1, shape[0] * shape[1]).without(0);
  }
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = b.reshape(inputs[i], merged[i]);
  return inputs;
}

Tensor* with_merged_axes(const Node& node, Builder& b) {
  return b.reshape(merged_result(node, b), node.output()->shape());
}

// The RESHAPEs on both sides merge with their neighbours, so a 5-D channel shuffle ends as one 3-D TRANSPOSE.
DEFINE_PATTERN(merge_axes, "Merges the axes of an operator of rank 5 or more, between two RESHAPEs",
               .ops = mergeable_operators()) {
  if (!has_too_many_axes(node)) return no_match();
  return b.replace(with_merged_axes(node, b));
}

// Where two high-rank branches meet, neither can be lowered first, since each still feeds a high-rank operator. So this
// pattern starts from the RESHAPE after them.
DEFINE_PATTERN(merge_axes_of_producer,
               "Merges the axes of an operator of rank 5 or more whose only consumer is a RESHAPE",
               .ops = {Op::RESHAPE}) {
  const Tensor* x = node.input();
  const Node* producer = x->producer();
  if (x->rank() <= merged_rank || producer == nullptr || x->only_reader() == nullptr) return no_match();
  if (!merge_axes().concerns(*producer)) return no_match();
  ops::check_node(*producer);

  require_static_operands(node);
  return b.replace(b.reshape(merged_result(*producer, b), node.output()->shape()));
}

}  // namespace opfit::transforms
