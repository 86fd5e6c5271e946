// For backends that have an operator in uint8 but not in int8. Adding 128 to each value and to the zero point changes
// no real value.
#include <algorithm>

#include "transforms/builders/quantized.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

bool is_int8(const Tensor* x) { return x != nullptr && x->dtype() == DType::INT8; }

// OP(int8)  ->  QUANTIZE to uint8, OP, QUANTIZE to int8
Outcome rewrite_as_uint8(const Node& node, Builder& b) {
  if (std::ranges::none_of(node.inputs(), is_int8)) return no_match();
  const auto is_float32 = [](const Tensor* x) { return x != nullptr && x->dtype() == DType::FLOAT32; };
  if (std::ranges::any_of(node.inputs(), is_float32)) return no_match();
  Tensors inputs = node.inputs();
  for (Tensor*& input : inputs)
    if (is_int8(input)) input = flip_sign(b, with_quantization(b, input, scale_or_one(input)));
  std::vector<Result> results;
  for (const Tensor* output : node.outputs()) {
    if (output->quant().is_per_channel()) return decline("the output is quantised per channel");
    results.push_back(is_int8(output) ? with_other_sign(DType::INT8, scale_or_one(output)) : Result::like(output));
  }
  Tensors outputs = b.make_all(node, inputs, results);
  for (size_t i = 0; i < outputs.size(); ++i)
    if (is_int8(node.output(i))) outputs[i] = with_quantization(b, flip_sign(b, outputs[i]), node.output(i)->quant());
  return b.replace(outputs);
}

// QUANTIZE(x) to int8  ->  QUANTIZE(x) to uint8, QUANTIZE to int8; and the other way round
//
// LiteRT's QUANTIZE overflows on an infinity, with a result that depends on the type. `Clamps` prevents that.
template <bool Clamps>
Outcome rewrite_quantize_in_two_steps(const Node& node, Builder& b) {
  Tensor* x = node.input();
  const Tensor* y = node.output();
  if (!is_quantized_byte(y) || (x->dtype() != y->dtype() && x->dtype() != DType::FLOAT32)) return no_match();
  if (Clamps && x->dtype() != DType::FLOAT32) return no_match();
  if (Clamps) x = b.make(Op::MINIMUM, {x, b.scalar(256 * y->quant().scale())});
  return b.replace(flip_sign(b, b.make(Op::QUANTIZE, {x}, {}, with_other_sign(y->dtype(), y->quant()))));
}

}  // namespace

DEFINE_PATTERN(int8_as_uint8, "Runs an int8 operator that only moves or compares values in uint8",
               .ops = ops::operators_with(ops::moves_values | ops::selects_extreme | ops::compares_values)) {
  return rewrite_as_uint8(node, b);
}

DEFINE_PATTERN(int8_arithmetic_as_uint8, "Runs an int8 mean, normalisation or FULLY_CONNECTED in uint8",
               .exactness = Exactness::within_rounding,
               .ops = {Op::MEAN, Op::L2_NORMALIZATION, Op::LOG_SOFTMAX, Op::FULLY_CONNECTED}) {
  return rewrite_as_uint8(node, b);
}

DEFINE_PATTERN(quantize_in_two_steps,
               "Splits a QUANTIZE in two: via uint8 if it produces int8, and via int8 if it produces uint8",
               .exactness = Exactness::finite_inputs, .ops = {Op::QUANTIZE}) {
  return rewrite_quantize_in_two_steps<false>(node, b);
}

DEFINE_PATTERN(clamp_and_quantize_in_two_steps, "The same after a MINIMUM, where the input can be infinite",
               .ops = {Op::QUANTIZE}) {
  return rewrite_quantize_in_two_steps<true>(node, b);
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
