#include <cmath>

#include "transforms/builders/floats.hpp"
#include "transforms/builders/indices.hpp"
#include "transforms/builders/windows.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {

// TOPK_V2(x)  ->  k times: ARG_MAX, and -infinity in the winner's place
DEFINE_PATTERN(top_k_by_arg_max, "Replaces TOPK_V2 with k rounds of ARG_MAX, for k up to 512",
               .exactness = Exactness::finite_inputs, .ops = {Op::TOPK_V2}) {
  constexpr Dim max_rounds = 512;
  if (!node.input(In::count)->is_plain_constant()) return decline("k is computed");
  require_static_floats(node);
  const Shape& shape = node.output()->shape();
  if (shape.back() > max_rounds) return decline("k is ", shape.back(), ", and the limit is ", max_rounds);
  const Dim rows = shape.elements() / shape.back();
  const Dim length = node.input()->shape().back();
  Tensor* numbers = counting(b, {1, length});
  Tensor* left = b.reshape(node.input(), {rows, length});
  Tensors winners;
  for (Dim round = 0; round < shape.back(); ++round) {
    winners.push_back(b.reshape(b.arg_max(left, 1), {rows, 1}));
    Tensor* is_winner = b.make(Op::EQUAL, {numbers, winners.back()}, {}, DType::BOOL);
    left = b.make(Op::SELECT_V2, {is_winner, b.scalar(-INFINITY), left}, {}, DType::FLOAT32);
  }
  Tensor* indices = b.concatenate(winners, 1);
  Tensor* starts = index_table(b, {rows, 1}, rows, 1, [&](Dim row, Dim) { return row * length; });
  Tensor* values = b.gather(b.reshape(node.input(), {rows * length}), b.add(indices, starts), 0);
  return b.replace({b.reshape(values, shape), b.cast(b.reshape(indices, shape), node.output(1)->dtype())});
}

}  // namespace opfit::transforms
