#include "rewrite/builder.hpp"
#include "rewrite/rewriter.hpp"
#include "transforms/builders/quantized.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {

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
