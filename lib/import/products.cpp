// The reductions and matrix products of math.hpp.

#include <cmath>

#include "import/math.hpp"

namespace opfit::importer {
namespace {

using enum fb::TensorType;

double result_over_nothing(Op op) {
  if (op == Op::REDUCE_MAX || op == Op::REDUCE_MIN) return op == Op::REDUCE_MAX ? -INFINITY : INFINITY;
  return op == Op::MEAN ? NAN : op == Op::REDUCE_PROD || op == Op::REDUCE_ALL ? 1 : 0;
}

Value swap_last_axes(const Value& x) { return move_axis(x, -1, -2); }

bool is_stored_matrix(const Value& x) { return x.rank() == 2 && x.is_constant() && !x.is_empty(); }

}  // namespace

Value reduce(Op op, const Value& x, Integers axes, bool keeps_dims) {
  for (int64_t& axis : axes) axis = x.axis(axis);
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  if (axes.empty()) return x;
  if (x.dtype() == BOOL && (op == Op::REDUCE_MAX || op == Op::REDUCE_MIN))
    op = op == Op::REDUCE_MAX ? Op::REDUCE_ANY : Op::REDUCE_ALL;
  if (is_integer(x.dtype()) && bit_width(x.dtype()) < 32)
    return cast(reduce(op, cast(x, INT32), axes, keeps_dims), x.dtype());
  const Value y = make(op, {x, int32s(axes)}, {{opt::keep_dims, keeps_dims}});
  return x.is_empty() ? full(y.sizes(), scalar(result_over_nothing(op), x.dtype())) : y;
}

Value arg_max(const Value& x, int64_t axis) {
  if (x.dtype() == INT64) return arg_max(equal(x, reduce(Op::REDUCE_MAX, x, {axis})), axis);
  const Value values = x.dtype() == FLOAT32 ? x : cast(x, INT32);
  return make(Op::ARG_MAX, {values, scalar(x.axis(axis), INT32)}, {{opt::output_type, INT32}}, INT32);
}

Value softmax(const Value& x, int64_t axis) {
  return move_axis(make(Op::SOFTMAX, {move_axis(x, axis, -1)}, {{opt::beta, 1.0}}), -1, axis);
}

Value dense(const Value& x, const Value& weights, const Value& bias) {
  const bool has_row = bias && bias.is_constant() && bias.rank() > 0 && bias.rank() <= x.rank() &&
                       bias.shape().elements() == bias.dim(-1) && !weights.is_dynamic(0) &&
                       bias.dim(-1) == weights.dim(0);
  if (bias && !has_row) return dense(x, weights) + bias;
  if (x.dtype() != FLOAT32 || !weights.is_static() || weights.is_empty() || (x.is_constant() && !weights.is_constant()))
    return bias ? dense(x, weights) + bias : matmul(x, swap_last_axes(weights));
  if (x.rank() == 1) return squeeze(dense(widen(x, 2), weights, bias), {0});
  require(x.is_dynamic(-1) || x.dim(-1) == weights.dim(1), "it multiplies rows of ", x.size(-1).stand_in,
          " by weights for ", weights.dim(1));
  return make(Op::FULLY_CONNECTED, {x, weights, bias ? reshape(bias, {-1}) : Value()},
              {{opt::keep_num_dims, x.rank() != 2 || x.is_dynamic(1)}});
}

Value matmul(const Value& a, const Value& b) {
  if (b.rank() == 1) return squeeze(matmul(a, unsqueeze(b, {1})), {-1});
  if (a.rank() == 1) return squeeze(matmul(widen(a, 2), b), {-2});
  if (a.dtype() != FLOAT32 || a.is_empty() || b.is_empty())
    return sum(unsqueeze(a, {-1}) * unsqueeze(b, {-3}), {-2}, false);
  if (is_stored_matrix(b)) return dense(a, swap_last_axes(b));
  if (is_stored_matrix(a)) return swap_last_axes(dense(swap_last_axes(b), a));
  return make(Op::BATCH_MATMUL, {a, b});
}

Value standardize(const Value& x, const Integers& axes, double epsilon) {
  return rms_normalize(x - mean(x, axes), axes, epsilon);
}

Value rms_normalize(const Value& x, const Integers& axes, double epsilon) {
  return x * rsqrt(mean(x * x, axes) + epsilon);
}

}  // namespace opfit::importer
