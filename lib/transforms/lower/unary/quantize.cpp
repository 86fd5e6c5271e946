#include "transforms/builders/quantized.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

// QUANTIZE(x) to int8  ->  QUANTIZE(x) to uint8, QUANTIZE to int8; and the other way round
//
// LiteRT's QUANTIZE overflows on an infinity, with a result that depends on the type. `clamps` prevents that.
Outcome replace_by_two_steps(const Node& node, Builder& b, bool clamps) {
  Tensor* x = node.input();
  const Tensor* y = node.output();
  if (!is_quantized_byte(y) || (x->dtype() != y->dtype() && x->dtype() != DType::FLOAT32)) return no_match();
  if (clamps && x->dtype() != DType::FLOAT32) return no_match();
  if (clamps) x = b.make(Op::MINIMUM, {x, b.scalar(256 * y->quant().scale())});
  return b.replace(flip_sign(b, b.make(Op::QUANTIZE, {x}, {}, with_other_sign(y->dtype(), y->quant()))));
}

}  // namespace

DEFINE_PATTERN(quantize_in_two_steps,
               "Splits a QUANTIZE in two: via uint8 if it produces int8, and via int8 if it produces uint8",
               .exactness = Exactness::finite_inputs, .ops = {Op::QUANTIZE}) {
  return replace_by_two_steps(node, b, false);
}

DEFINE_PATTERN(clamp_and_quantize_in_two_steps, "The same after a MINIMUM, where the input can be infinite",
               .ops = {Op::QUANTIZE}) {
  return replace_by_two_steps(node, b, true);
}

}  // namespace opfit::transforms
