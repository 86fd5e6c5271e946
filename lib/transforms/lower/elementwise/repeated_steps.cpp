// Operators that are a few steps of a simpler one.

#include <cmath>

#include "transforms/builders/floats.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {

DEFINE_PATTERN(add_n_as_adds, "Replaces ADD_N with a chain of ADDs", .exactness = Exactness::within_rounding,
               .ops = {Op::ADD_N}) {
  if (node.output()->type.is_quantized()) return no_match();
  Tensor* sum = node.input();
  for (Tensor* term : std::span(node.inputs()).subspan(1)) sum = b.add(sum, term);
  return b.replace(sum);
}

// POW(x, 3)  ->  x * x * x
DEFINE_PATTERN(pow_as_products, "Replaces POW with MULs for a whole exponent up to 8, and with a root for 0.5 and -0.5",
               .exactness = Exactness::within_rounding, .ops = {Op::POW}) {
  Tensor* x = node.input();
  const Tensor* exponent = node.input(1);
  if (x->dtype() != DType::FLOAT32 || !exponent->is_plain_constant() || exponent->shape().elements() != 1 ||
      exponent->rank() > x->rank())
    return no_match();
  const double power = exponent->value().real();
  if (std::abs(power) == 0.5) return b.replace(b.make(power > 0 ? Op::SQRT : Op::RSQRT, {x}));
  if (!(power >= 1 && power <= 8 && power == std::floor(power))) return decline("the exponent is ", power);
  Tensor* product = x;
  for (int factors = 1; factors < power; ++factors) product = b.mul(product, x);
  return b.replace(product);
}

// REDUCE_PROD(x)  ->  the first half of each axis times the second, until one value is left
DEFINE_PATTERN(product_by_halves, "Replaces a float REDUCE_PROD with SLICEs and MULs",
               .exactness = Exactness::within_rounding, .ops = {Op::REDUCE_PROD}) {
  require_static_floats(node);
  Tensor* x = node.input();
  for (const int64_t given : constant_integers(node.input(1), "the axes")) {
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

DEFINE_PATTERN(any_from_all, "Replaces REDUCE_ANY with REDUCE_ALL between two LOGICAL_NOTs", .ops = {Op::REDUCE_ANY}) {
  Tensor* none = b.make(Op::REDUCE_ALL, {b.make(Op::LOGICAL_NOT, {node.input()}), node.input(1)},
                        {{opt::keep_dims, node.options[opt::keep_dims]}});
  return b.replace(b.make(Op::LOGICAL_NOT, {none}));
}

DEFINE_PATTERN(select_as_select_v2, "Replaces SELECT with SELECT_V2", .ops = {Op::SELECT}) {
  if (!has_known_input_ranks(node) || node.input(0)->rank() != node.input(1)->rank()) return no_match();
  return b.replace(b.make(Op::SELECT_V2, node.inputs(), {}, Result::like(node.output())));
}

}  // namespace opfit::transforms
