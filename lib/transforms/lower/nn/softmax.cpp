#include "transforms/builders/floats.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {

DEFINE_PATTERN(softmax_beta_as_mul, "Replaces the beta of a SOFTMAX with a MUL before it",
               .exactness = Exactness::within_rounding, .ops = {Op::SOFTMAX}) {
  const float beta = node.options[opt::beta];
  if (beta == 1) return no_match();
  require_static_floats(node);
  return b.replace(b.remake(node, {times(b, node.input(), beta)}, {{opt::beta, 1.0F}}));
}

// SOFTMAX(int8) -> int8  ->  QUANTIZE(SOFTMAX(int8) -> int16)
DEFINE_PATTERN(softmax_through_int16, "Gives an int8 SOFTMAX an int16 result, and then rounds that to int8",
               .exactness = Exactness::within_rounding, .ops = {Op::SOFTMAX}) {
  if (node.input()->dtype() != DType::INT8 || node.output()->dtype() != DType::INT8) return no_match();
  const Result wide{DType::INT16, Quantization::per_tensor(0x1p-16F, INT16_MIN)};
  return b.replace(b.make(Op::QUANTIZE, b.make_all(node, node.inputs(), {wide}), {}, Result::like(node.output())));
}

// LOG_SOFTMAX(x)  ->  d - LOG(SUM(EXP(d))), where d = x - REDUCE_MAX(x)
DEFINE_PATTERN(log_softmax_from_exp, "Replaces LOG_SOFTMAX with REDUCE_MAX, EXP, SUM and LOG",
               .exactness = Exactness::within_rounding, .ops = {Op::LOG_SOFTMAX}) {
  Tensor* x = node.input();
  if (x->dtype() != DType::FLOAT32 || x->rank() == 0) return no_match();
  const auto reduce = [&](Op op, Tensor* values) {
    return b.make(op, {values, b.int32s({x->rank() - 1})}, {{opt::keep_dims, true}});
  };
  Tensor* below_peak = b.make(Op::SUB, {x, reduce(Op::REDUCE_MAX, x)});
  return b.replace(b.make(Op::SUB, {below_peak, b.make(Op::LOG, {reduce(Op::SUM, b.make(Op::EXP, {below_peak}))})}));
}

}  // namespace opfit::transforms
