#include <algorithm>
#include <cmath>
#include <numeric>

#include "transforms/builders/floats.hpp"
#include "transforms/builders/indices.hpp"
#include "transforms/builders/matrices.hpp"
#include "transforms/builders/quantized.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/builders/windows.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

// Pools `x` over the node's axes. H and W are pooled directly; other axes are first merged into H.
Tensor* reduced_by_pool(const Node& node, Builder& b, Op pool, Tensor* x) {
  require(node.input(In::axes)->is_plain_constant(), "the axes are computed");
  const Shape shape = x->shape();
  Shape window(shape.rank(), 1);
  for (const int64_t axis : node.input(In::axes)->value().integers())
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

// SUM(x, [[3, 1, -1]]) -> SUM(x, [1, 3])
DEFINE_PATTERN(distinct_reduced_axes, "Gives a reduction its axes as an int32 vector without duplicates",
               .ops = {Op::MEAN, Op::SUM, Op::REDUCE_MAX, Op::REDUCE_MIN}) {
  if (!has_known_input_shapes(node) || node.input()->rank() == 0 || !node.input(In::axes)->is_plain_constant())
    return no_match();
  Integers axes = constant_axes(node);
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  if (is_int32_vector_of(node.input(In::axes), axes)) return no_match();
  return b.replace(b.remake(node, {node.input(), b.int32s(axes)}));
}

// SUM(x)  ->  RESHAPE(SUM(x, keep_dims)); above rank 4, the reduced axes are first moved together and merged
DEFINE_PATTERN(plain_reduction,
               "Normalises a reduction to keep_dims, at least one axis and rank 4 at most, followed by a RESHAPE",
               .ops = {Op::MEAN, Op::SUM, Op::REDUCE_MAX, Op::REDUCE_MIN, Op::REDUCE_PROD, Op::REDUCE_ANY,
                       Op::REDUCE_ALL}) {
  Tensor* x = node.input();
  if (!has_known_rank(*x)) return no_match();
  Integers axes = constant_integers(node.input(In::axes), "the axes");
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

// MEAN(x, any axes)  ->  MEAN(TRANSPOSE(x) as one image, its height and width)
DEFINE_PATTERN(mean_over_image, "Transposes the input of MEAN so that it reduces the height and width of one image",
               .exactness = Exactness::within_rounding, .ops = {Op::MEAN}) {
  require_static_operands(node);
  Tensor* x = node.input();
  Integers order = constant_axes(node);
  std::ranges::sort(order);
  order.erase(std::unique(order.begin(), order.end()), order.end());
  for (int axis = 0; axis < x->rank(); ++axis)
    if (std::ranges::count(order, axis) == 0) order.push_back(axis);
  const Dim results = node.output()->shape().elements(), terms = x->shape().elements() / results;
  const Dim height = largest_divisor(terms, static_cast<Dim>(std::sqrt(terms)));
  Tensor* image = b.reshape(b.transpose(x, order), {1, height, terms / height, results});
  return b.replace(
      b.reshape(b.remake(node, {image, b.int32s({1, 2})}, {{opt::keep_dims, true}}).front(), node.output()->shape()));
}

// REDUCE_MAX(x)  ->  TRANSPOSE, RESHAPE        each result's values as rows of equal blocks
//                    REDUCE_MAX, REDUCE_MAX    of each block, and then of the blocks
// Some NPUs find the extreme of a long run only along the last axis.
DEFINE_PATTERN(reduce_in_rows,
               "Computes a large REDUCE_MAX, REDUCE_MIN or REDUCE_ANY along rows of at most 65,535 values",
               .ops = {Op::REDUCE_MAX, Op::REDUCE_MIN, Op::REDUCE_ANY}) {
  Tensor* x = node.input();
  require_fixed_layout(node, x);
  if (x->shape().elements() <= max_npu_axis) return no_match();
  const Integers axes = constant_axes(node);
  Integers order(x->rank());
  std::iota(order.begin(), order.end(), 0);
  std::stable_partition(order.begin(), order.end(), [&](int64_t axis) { return std::ranges::count(axes, axis) == 0; });
  const Dim results = node.output()->shape().elements(), terms = x->shape().elements() / results;
  const Dim block = largest_divisor(terms, max_npu_axis);
  if (terms / block > max_npu_axis) return decline("its ", terms, " values cannot be cut into equal blocks");
  const auto of_rows = [&](Tensor* values, Dim rows, Dim length) {
    return b.remake(node, {b.reshape(values, {rows, length}), b.int32s({1})}, {{opt::keep_dims, true}}).front();
  };
  Tensor* y = of_rows(b.transpose(x, order), results * (terms / block), block);
  if (block < terms) y = of_rows(y, results, terms / block);
  return b.replace(b.reshape(y, node.output()->shape()));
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
  return b.replace(mirrored(b.make_all(maximum, {mirrored(node.input()), node.input(In::axes)}, {Result()}).front()));
}

DEFINE_PATTERN(any_from_all, "Replaces REDUCE_ANY with REDUCE_ALL between two LOGICAL_NOTs", .ops = {Op::REDUCE_ANY}) {
  Tensor* none = b.make(Op::REDUCE_ALL, {b.make(Op::LOGICAL_NOT, {node.input()}), node.input(In::axes)},
                        {{opt::keep_dims, node.options[opt::keep_dims]}});
  return b.replace(b.make(Op::LOGICAL_NOT, {none}));
}

// REDUCE_PROD(x)  ->  the first half of each axis times the second, until one value is left
DEFINE_PATTERN(product_by_halves, "Replaces a float REDUCE_PROD with SLICEs and MULs",
               .exactness = Exactness::within_rounding, .ops = {Op::REDUCE_PROD}) {
  require_static_floats(node);
  Tensor* x = node.input();
  for (const int64_t given : constant_integers(node.input(In::axes), "the axes")) {
    const int axis = x->shape().axis(given);
    while (const Dim half = x->shape()[axis] / 2) {
      Tensor* lower = b.slice(x, axis, 0, half);
      Tensors parts{b.mul(lower, b.slice(x, axis, half, half))};
      if (x->shape()[axis] % 2 != 0) parts.push_back(b.slice(x, axis, 2 * half, 1));
      x = b.concatenate(parts, axis);
    }
  }
  return b.replace(b.reshape(x, node.output()->shape()));
}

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

// REDUCE_MAX(q)  ->  the same on the stored values as floats
DEFINE_PATTERN(reduce_extreme_in_float, "Runs an 8-bit REDUCE_MAX or REDUCE_MIN in float, on the quantised values",
               .effects = {.is_float_island = true}, .ops = {Op::REDUCE_MAX, Op::REDUCE_MIN}) {
  if (node.input()->dtype() != DType::INT8 && node.input()->dtype() != DType::UINT8) return no_match();
  Tensor* result =
      b.make_all(node, {stored_values_as_float(b, node.input()), node.input(In::axes)}, {DType::FLOAT32}).front();
  return b.replace(float_as_stored_values(b, result, node.output()));
}

DEFINE_PATTERN(reduce_long_axes, "Leaves axes of length 1 out of a reduction, and reshapes the result",
               .exactness = Exactness::within_rounding, .ops = {Op::MEAN, Op::SUM, Op::REDUCE_MAX, Op::REDUCE_MIN}) {
  require_static_operands(node);
  Integers axes = constant_axes(node);
  if (std::erase_if(axes, [&](int64_t axis) { return node.input()->shape()[axis] == 1; }) == 0) return no_match();
  const Result result = Result::like(node.output());
  Tensor* y = !axes.empty() ? b.make(node.op, {node.input(), b.int32s(axes)}, {{opt::keep_dims, true}}, result)
              : node.input()->quant() == node.output()->quant() ? node.input()
                                                                : b.make(Op::QUANTIZE, {node.input()}, {}, result);
  return b.replace(b.reshape(y, node.output()->shape()));
}

// SUM(x) along a short axis  ->  x[0] + x[1] + ...
DEFINE_PATTERN(short_sum_as_adds, "Replaces an int32 SUM of up to 8 terms with SLICE and ADD", .ops = {Op::SUM}) {
  constexpr Dim max_terms = 8;
  if (node.input()->dtype() != DType::INT32) return no_match();
  require_static_operands(node);
  const int axis = constant_axis(node);
  const Dim terms = node.input()->shape()[axis];
  if (terms > max_terms) return decline("it has ", terms, " terms");
  Tensor* total = b.slice(node.input(), axis, 0, 1);
  for (Dim i = 1; i < terms; ++i) total = b.add(total, b.slice(node.input(), axis, i, 1));
  return b.replace(b.reshape(total, node.output()->shape()));
}

}  // namespace opfit::transforms
