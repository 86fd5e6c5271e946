#include <algorithm>

#include "transforms/builders/floats.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

Tensor* pooled_over(Builder& b, Op pool, Tensor* x, Dim height, Dim width) {
  if (height == 1 && width == 1) return x;
  require(height <= INT32_MAX && width <= INT32_MAX, "the window is too large");
  return b.make(pool, {x},
                {{opt::padding, Padding::VALID},
                 {opt::stride_h, 1},
                 {opt::stride_w, 1},
                 {opt::filter_height, height},
                 {opt::filter_width, width}});
}

// Pools `x` over the node's axes. H and W are pooled directly; other axes are first merged into H.
Tensor* reduced_by_pool(const Node& node, Builder& b, Op pool, Tensor* x) {
  require(node.input(1)->is_plain_constant(), "the axes are computed");
  const Shape shape = x->shape();
  Shape window(shape.rank(), 1);
  for (const int64_t axis : node.input(1)->value().integers())
    if (!shape.empty()) window[shape.axis(axis)] = shape[shape.axis(axis)];
  if (shape.rank() == 4 && window[0] == 1 && window[3] == 1) return pooled_over(b, pool, x, window[1], window[2]);

  Integers order;
  for (int axis = 0; axis < shape.rank(); ++axis) order.push_back(axis);
  const auto is_reduced = [&](int64_t axis) { return window[axis] > 1; };
  const auto first = std::ranges::find_if(order, is_reduced);
  const Dim outer = shape.elements(0, static_cast<int>(first - order.begin()));
  std::stable_partition(first, order.end(), is_reduced);
  const Dim terms = window.elements();
  x = b.reshape(b.transpose(x, order), {outer, terms, 1, shape.elements() / outer / terms});
  return pooled_over(b, pool, x, terms, 1);
}

}  // namespace

DEFINE_PATTERN(reduction_as_pool,
               "Replaces MEAN, REDUCE_MAX or REDUCE_MIN with a pooling whose window covers the reduced axes",
               .exactness = Exactness::finite_inputs, .ops = {Op::MEAN, Op::REDUCE_MAX, Op::REDUCE_MIN}) {
  require_static_floats(node);
  const float sign = node.op == Op::REDUCE_MIN ? -1 : 1;
  const Op pool = node.op == Op::MEAN ? Op::AVERAGE_POOL_2D : Op::MAX_POOL_2D;
  Tensor* pooled = reduced_by_pool(node, b, pool, times(b, node.input(), sign));
  return b.replace(b.reshape(times(b, pooled, sign), node.output()->shape()));
}

DEFINE_PATTERN(sum_as_pool, "Replaces SUM with an average pool times the number of terms",
               .exactness = Exactness::within_rounding, .ops = {Op::SUM}) {
  require_static_floats(node);
  const Dim terms = node.input()->shape().elements() / node.output()->shape().elements();
  Tensor* mean = reduced_by_pool(node, b, Op::AVERAGE_POOL_2D, node.input());
  return b.replace(b.reshape(times(b, mean, static_cast<float>(terms)), node.output()->shape()));
}

// MAXIMUM(x, y)  ->  MAX_POOL_2D(x above y);  MINIMUM(x, y)  ->  -MAXIMUM(-x, -y)
DEFINE_PATTERN(extreme_as_pool,
               "Replaces MAXIMUM or MINIMUM with a max pooling over both operands, or with RELU if one is 0",
               .exactness = Exactness::finite_inputs, .ops = {Op::MAXIMUM, Op::MINIMUM}) {
  require_static_floats(node);
  const float sign = node.op == Op::MINIMUM ? -1 : 1;
  const Shape& shape = node.output()->shape();
  const size_t lead = node.input(0)->is_constant() ? 1 : 0;
  Tensor* x = repeated_to(b, times(b, node.input(lead), sign), shape);
  Tensor* y = times(b, node.input(1 - lead), sign);
  if (y->is_plain_constant() && std::ranges::all_of(y->value().reals(), [](double value) { return value == 0; }))
    return b.replace(times(b, b.make(Op::RELU, {x}), sign));

  y = y->is_constant() ? b.add(zeros_from(b, x, shape), y) : repeated_to(b, y, shape);
  const Dim channels = shape.empty() ? 1 : shape.back();
  const Shape row{1, 1, shape.elements() / channels, channels};
  Tensor* rows = b.concatenate({b.reshape(x, row), b.reshape(y, row)}, 1);
  return b.replace(b.reshape(times(b, pooled_over(b, Op::MAX_POOL_2D, rows, 2, 1), sign), shape));
}

}  // namespace opfit::transforms
