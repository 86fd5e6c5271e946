#include <algorithm>
#include <deque>
#include <map>
#include <numeric>

#include "transforms/builders/floats.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/lower/ranks/merged_axes.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

// Swaps two neighbouring groups of axes. Empty if an axis would be too long for an NPU. With a batch above 1, the limit
// applies to the product of the two longest axes.
std::optional<Permutation> short_swap(const Shape& sizes, int first, int middle, int last) {
  Permutation step{{sizes.elements(0, first), sizes.elements(first, middle), sizes.elements(middle, last),
                    sizes.elements(last, sizes.rank())},
                   {0, 2, 1, 3}};
  if (step.sizes[3] == 1) step = {step.sizes.without(3).widened(4), {0, 1, 3, 2}};
  Shape sorted = step.sizes;
  std::ranges::sort(sorted, std::greater());
  return sorted[0] * (step.sizes[0] == 1 ? 1 : sorted[1]) <= max_npu_axis + 1 ? std::optional(step) : std::nullopt;
}

// The fewest such swaps that make up the permutation, by a breadth-first search over the orders of the axes.
std::optional<std::vector<Permutation>> short_steps(const Permutation& whole) {
  const int rank = whole.sizes.rank();
  Integers start(rank);
  std::iota(start.begin(), start.end(), 0);
  std::map<Integers, std::vector<Permutation>> steps_to{{start, {}}};
  for (std::deque<Integers> pending{start}; !pending.empty(); pending.pop_front()) {
    const Integers& order = pending.front();
    if (order == whole.order) return steps_to[order];
    Shape sizes;
    for (const int64_t axis : order) sizes.push_back(whole.sizes[axis]);
    for (int first = 0; first < rank; ++first)
      for (int middle = first + 1; middle < rank; ++middle)
        for (int last = middle + 1; last <= rank; ++last) {
          Integers next = order;
          std::rotate(next.begin() + first, next.begin() + middle, next.begin() + last);
          const auto step = steps_to.contains(next) ? std::nullopt : short_swap(sizes, first, middle, last);
          if (!step) continue;
          (steps_to[next] = steps_to[order]).push_back(*step);
          pending.push_back(std::move(next));
        }
  }
  return std::nullopt;
}

}  // namespace

DEFINE_PATTERN(explicit_permutation, "Makes the negative axes of a TRANSPOSE non-negative", .ops = {Op::TRANSPOSE}) {
  if (!are_parameters_constant(node) || !has_known_shape(*node.input())) return no_match();
  Integers order = node.input(In::permutation)->value().integers();
  if (order.empty() || std::ranges::min(order) >= 0) return no_match();
  for (int64_t& axis : order) axis = node.input()->shape().axis(axis);
  return b.replace(b.remake(node, {node.input(), b.int32s(order)}));
}

// If no sequence of swaps keeps the axes short enough, the first axis is cut into parts that are transposed apart.
DEFINE_PATTERN(transpose_in_short_steps,
               "Replaces a large TRANSPOSE with several of rank 4, in which no axis is longer than 65,536",
               .ops = {Op::TRANSPOSE}) {
  require_static_operands(node);
  const Permutation whole =
      merged_permutation(node.input()->shape(), constant_integers(node.input(In::permutation), "the axes"));
  if (whole.sizes.elements() <= max_npu_axis || whole.sizes.rank() < 2 || whole.sizes.rank() > 6 ||
      node.input()->quant().is_per_channel())
    return no_match();
  const Dim length = whole.sizes[0];
  for (Dim count = 1; count <= std::min(length, max_parts); count *= 2) {
    const Dim part_length = ceil_div(length, count);
    if (!short_steps({whole.sizes.with(0, part_length), whole.order})) continue;
    const int axis_after = static_cast<int>(std::ranges::find(whole.order, 0) - whole.order.begin());
    Tensor* x = count == 1
                    ? node.input()
                    : b.reshape(node.input(), {1, length, whole.sizes[1], whole.sizes.elements(2, whole.sizes.rank())});
    Tensors parts;
    for (Dim begin = 0; begin < length; begin += part_length) {
      const Permutation part{whole.sizes.with(0, std::min(part_length, length - begin)), whole.order};
      const auto steps = short_steps(part);
      if (!steps) return no_match();
      Tensor* y = count == 1 ? x : b.slice(x, 1, begin, part.sizes[0]);
      for (const Permutation& step : *steps) y = b.transpose(b.reshape(y, step.sizes), step.order);
      if (count == 1) return b.replace(b.reshape(y, node.output()->shape()));
      Shape after;
      for (const int64_t axis : part.order) after.push_back(part.sizes[axis]);
      const int split = std::min(axis_after + (after.rank() - axis_after + 2) / 2, after.rank());
      parts.push_back(b.reshape(y, {after.elements(0, axis_after), after[axis_after],
                                    after.elements(axis_after + 1, split), after.elements(split, after.rank())}));
    }
    return b.replace(b.reshape(b.concatenate(parts, 1), node.output()->shape()));
  }
  return no_match();
}

}  // namespace opfit::transforms
