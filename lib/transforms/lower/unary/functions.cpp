#include "transforms/builders/floats.hpp"
#include "transforms/builders/quantized.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {

DEFINE_PATTERN(neg_as_mul, "Replaces NEG with MUL by -1", .exactness = Exactness::finite_inputs, .ops = {Op::NEG}) {
  require_static_floats(node);
  return b.replace(times(b, node.input(), -1));
}

// |x|  ->  LEAKY_RELU(x) with a slope of -1
DEFINE_PATTERN(abs_as_leaky_relu, "Replaces ABS with a LEAKY_RELU of slope -1", .exactness = Exactness::finite_inputs,
               .ops = {Op::ABS}) {
  require_static_floats(node);
  return b.replace(b.make(Op::LEAKY_RELU, {node.input()}, {{opt::alpha, -1.0F}}));
}

// COS(x)  ->  1 - 2 * SQUARE(SIN(x / 2)). Unlike SIN(x + pi / 2), this stays accurate for a large x.
DEFINE_PATTERN(cos_from_sin, "Replaces COS(x) with 1 - 2 * SIN(x / 2)^2", .exactness = Exactness::within_rounding,
               .ops = {Op::COS}) {
  if (node.input()->dtype() != DType::FLOAT32) return no_match();
  Tensor* square = b.make(Op::SQUARE, {b.make(Op::SIN, {b.mul(node.input(), b.scalar(0.5F))})});
  return b.replace(b.add(b.mul(square, b.scalar(-2)), b.scalar(1)));
}

// CEIL(x)  ->  -FLOOR(-x)
DEFINE_PATTERN(ceil_from_floor, "Replaces CEIL with FLOOR between two NEGs", .ops = {Op::CEIL}) {
  return b.replace(b.make(Op::NEG, {b.make(Op::FLOOR, {b.make(Op::NEG, {node.input()})})}));
}

// FLOOR(x)  ->  -CEIL(-x)
DEFINE_PATTERN(floor_from_ceil, "Replaces FLOOR with CEIL between two NEGs", .ops = {Op::FLOOR}) {
  return b.replace(b.make(Op::NEG, {b.make(Op::CEIL, {b.make(Op::NEG, {node.input()})})}));
}

// OP(q)  ->  GATHER(what OP gives for all 256 values, CAST(q as uint8))
DEFINE_PATTERN(lookup_table, "Replaces an 8-bit unary function with a GATHER from a table of its 256 results",
               .ops = {Op::RELU, Op::RELU6, Op::RELU_N1_TO_1, Op::RELU_0_TO_1, Op::LEAKY_RELU, Op::ELU, Op::GELU,
                       Op::HARD_SWISH, Op::LOGISTIC, Op::TANH, Op::ABS, Op::EXP, Op::LOG, Op::SQRT, Op::RSQRT}) {
  Tensor* x = node.input();
  if (!is_quantized_byte(x) || !is_quantized_byte(node.output()) || !has_known_rank(*x)) return no_match();
  Tensor* table = b.constant(mapped_by(node, domain_of(node), node.output()->type));
  Tensor* indices = with_quantization(b, x->dtype() == DType::INT8 ? flip_sign(b, x) : x, {});
  return b.replace(b.gather(table, b.cast(indices, DType::INT32), 0));
}

}  // namespace opfit::transforms
