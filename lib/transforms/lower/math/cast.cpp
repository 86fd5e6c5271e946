#include "transforms/builders/quantized.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {

// CAST(x) to bool  ->  NOT_EQUAL(x, 0)
DEFINE_PATTERN(bool_by_comparison, "Replaces a CAST to bool with NOT_EQUAL to 0", .ops = {Op::CAST}) {
  const DType dtype = node.input()->dtype();
  if (node.output()->dtype() != DType::BOOL || (dtype != DType::FLOAT32 && dtype != DType::INT32)) return no_match();
  return b.replace(b.make(Op::NOT_EQUAL, {node.input(), b.constant(Array::of_reals({dtype}, {0}))}, {}, DType::BOOL));
}

// CAST(bytes)  ->  DEQUANTIZE with a scale of 1, CAST
DEFINE_PATTERN(cast_by_dequantize, "Replaces CAST from int8 or uint8 with a DEQUANTIZE of scale 1", .ops = {Op::CAST}) {
  Tensor* x = node.input();
  const DType to = node.output()->dtype();
  if (x->dtype() != DType::INT8 && x->dtype() != DType::UINT8) return no_match();
  if (to != DType::FLOAT32 && to != DType::INT32 && to != DType::INT64 && to != DType::BOOL) return no_match();
  return b.replace(b.cast(stored_values_as_float(b, x), to));
}

}  // namespace opfit::transforms
