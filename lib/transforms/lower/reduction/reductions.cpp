#include <algorithm>
#include <cmath>

#include "rewrite/builder.hpp"
#include "rewrite/rewriter.hpp"
#include "transforms/builders/floats.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/builders/windows.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {

// SUM(x)  ->  RESHAPE(SUM(x, keep_dims)); above rank 4, the reduced axes are first moved together and merged
DEFINE_PATTERN(plain_reduction,
               "Normalises a reduction to keep_dims, at least one axis and rank 4 at most, followed by a RESHAPE",
               .ops = {Op::MEAN, Op::SUM, Op::REDUCE_MAX, Op::REDUCE_MIN, Op::REDUCE_PROD, Op::REDUCE_ANY,
                       Op::REDUCE_ALL}) {
  Tensor* x = node.input();
  if (!has_known_rank(*x)) return no_match();
  Integers axes = constant_integers(node.input(1), "the axes");
  if (x->rank() == 0) axes.clear();
  for (int64_t& axis : axes) axis = x->shape().axis(axis);
  const auto is_kept = [&](int64_t axis) { return std::ranges::count(axes, axis) == 0; };
  const auto reduced = [&](Tensor* values, const Integers& along) {
    Tensor* y = b.remake(node, {values, b.int32s(along)}, {{opt::keep_dims, true}}).front();
    return b.replace(b.reshape(y, open_shape(node.output())));
  };
  if (x->rank() <= 4 && !axes.empty()) return node.options[opt::keep_dims] ? no_match() : reduced(x, axes);

  require_fixed_layout(node, x);
  Integers order;
  for (int axis = 0; axis < x->rank(); ++axis) order.push_back(axis);
  std::stable_partition(order.begin(), order.end(), is_kept);
  const Dim results = node.output()->shape().elements();
  return reduced(b.reshape(b.transpose(x, order), {results, x->shape().elements() / results}), {1});
}

// REDUCE_MIN(x)  ->  -REDUCE_MAX(-x); for integers -1 - x, which cannot overflow
DEFINE_PATTERN(reduce_min_from_max, "Replaces REDUCE_MIN with REDUCE_MAX of the negated input",
               .ops = {Op::REDUCE_MIN}) {
  const DType dtype = node.input()->dtype();
  if (dtype != DType::FLOAT32 && dtype != DType::INT32) return no_match();
  const auto mirrored = [&](Tensor* x) {
    return dtype == DType::INT32 ? b.make(Op::SUB, {b.int32(-1), x}) : b.make(Op::NEG, {x});
  };
  const Operation maximum{.op = Op::REDUCE_MAX, .options = node.options};
  return b.replace(mirrored(b.make_all(maximum, {mirrored(node.input()), node.input(1)}, {Result()}).front()));
}

// TOPK_V2(x)  ->  k times: ARG_MAX, and -infinity in the winner's place
DEFINE_PATTERN(top_k_by_arg_max, "Replaces TOPK_V2 with k rounds of ARG_MAX, for k up to 512",
               .exactness = Exactness::finite_inputs, .ops = {Op::TOPK_V2}) {
  constexpr Dim max_rounds = 512;
  if (!node.input(1)->is_plain_constant()) return decline("k is computed");
  require_static_floats(node);
  const Shape& shape = node.output()->shape();
  if (shape.back() > max_rounds) return decline("k is ", shape.back(), ", and the limit is ", max_rounds);
  const Dim rows = shape.elements() / shape.back();
  const Dim length = node.input()->shape().back();
  Tensor* numbers = index_table(b, {1, length}, 1, length, [](Dim, Dim i) { return i; });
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

// MEAN(x, any axes)  ->  MEAN(TRANSPOSE(x) as one image, its height and width)
DEFINE_PATTERN(mean_over_image, "Transposes the input of MEAN so that it reduces the height and width of one image",
               .exactness = Exactness::within_rounding, .ops = {Op::MEAN}) {
  require_static_operands(node);
  Tensor* x = node.input();
  Integers order = constant_integers(node.input(1), "the axes");
  for (int64_t& axis : order) axis = x->shape().axis(axis);
  std::ranges::sort(order);
  order.erase(std::unique(order.begin(), order.end()), order.end());
  for (int axis = 0; axis < x->rank(); ++axis)
    if (std::ranges::count(order, axis) == 0) order.push_back(axis);
  const Dim results = node.output()->shape().elements(), terms = x->shape().elements() / results;
  Dim height = static_cast<Dim>(std::sqrt(terms));
  while (terms % height != 0) --height;
  Tensor* image = b.reshape(b.transpose(x, order), {1, height, terms / height, results});
  return b.replace(
      b.reshape(b.remake(node, {image, b.int32s({1, 2})}, {{opt::keep_dims, true}}).front(), node.output()->shape()));
}

}  // namespace opfit::transforms
