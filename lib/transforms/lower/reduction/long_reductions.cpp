// For backends that find the extreme of a long run only along the last axis, and only of 65,535 values.
#include <algorithm>
#include <numeric>

#include "transforms/builders/slicing.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {

// REDUCE_MAX(x)  ->  TRANSPOSE, RESHAPE        each result's values as rows of equal blocks
//                    REDUCE_MAX, REDUCE_MAX    of each block, and then of the blocks
DEFINE_PATTERN(reduce_in_rows,
               "Computes a large REDUCE_MAX, REDUCE_MIN or REDUCE_ANY along rows of at most 65,535 values",
               .ops = {Op::REDUCE_MAX, Op::REDUCE_MIN, Op::REDUCE_ANY}) {
  constexpr Dim longest_row = 65535;
  Tensor* x = node.input();
  require_fixed_layout(node, x);
  if (x->shape().elements() <= longest_row) return no_match();
  Integers axes = constant_integers(node.input(1), "the axes");
  for (int64_t& axis : axes) axis = x->shape().axis(axis);
  Integers order(x->rank());
  std::iota(order.begin(), order.end(), 0);
  std::stable_partition(order.begin(), order.end(), [&](int64_t axis) { return std::ranges::count(axes, axis) == 0; });
  const Dim results = node.output()->shape().elements(), terms = x->shape().elements() / results;
  Dim block = std::min(terms, longest_row);
  while (terms % block != 0) --block;
  if (terms / block > longest_row) return decline("its ", terms, " values cannot be cut into equal blocks");
  const auto of_rows = [&](Tensor* values, Dim rows, Dim length) {
    return b.remake(node, {b.reshape(values, {rows, length}), b.int32s({1})}, {{opt::keep_dims, true}}).front();
  };
  Tensor* y = of_rows(b.transpose(x, order), results * (terms / block), block);
  if (block < terms) y = of_rows(y, results, terms / block);
  return b.replace(b.reshape(y, node.output()->shape()));
}

}  // namespace opfit::transforms
