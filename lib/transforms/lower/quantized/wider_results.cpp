// Gives an integer kernel more bits, where its narrow form fails.
#include "transforms/patterns.hpp"

namespace opfit::transforms {

// SOFTMAX(int8) -> int8  ->  QUANTIZE(SOFTMAX(int8) -> int16)
DEFINE_PATTERN(softmax_through_int16, "Gives an int8 SOFTMAX an int16 result, and then rounds that to int8",
               .exactness = Exactness::within_rounding, .ops = {Op::SOFTMAX}) {
  if (node.input()->dtype() != DType::INT8 || node.output()->dtype() != DType::INT8) return no_match();
  const Result wide{DType::INT16, Quantization::per_tensor(0x1p-16F, INT16_MIN)};
  return b.replace(b.make(Op::QUANTIZE, b.make_all(node, node.inputs(), {wide}), {}, Result::like(node.output())));
}

// TRANSPOSE_CONV(int16, int32 bias)  ->  TRANSPOSE_CONV(int16, int64 bias)
DEFINE_PATTERN(widen_bias, "Stores the int32 bias of an int16 TRANSPOSE_CONV as int64",
               .exactness = Exactness::within_rounding, .ops = {Op::TRANSPOSE_CONV}) {
  const Tensor* bias = node.optional_input(3);
  if (node.input(2)->dtype() != DType::INT16 || bias == nullptr || bias->dtype() != DType::INT32) return no_match();
  if (!bias->is_plain_constant()) return decline("the bias is computed");
  Tensors inputs = node.inputs();
  inputs[3] = b.constant(Array::of_integers({DType::INT64, bias->shape(), bias->quant()}, bias->value().integers()));
  return b.replace(b.remake(node, inputs, {{opt::quantized_bias_type, DType::INT64}}));
}

}  // namespace opfit::transforms
