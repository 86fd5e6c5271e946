// Runs quantised operators that have weights, axes or sizes in float.
#include <algorithm>

#include "ops/weights.hpp"
#include "transforms/builders/floats.hpp"
#include "transforms/builders/quantized.hpp"
#include "transforms/lower/quantized/bilinear_taps.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

Tensor* resized_like_int8_kernel(Builder& b, Tensor* x, int axis, Dim length, const Options& options) {
  const auto [lower, upper, steps] = int8_bilinear_taps(x->shape()[axis], length, options);
  std::vector<float> fractions;
  for (const int64_t step : steps) fractions.push_back(static_cast<float>(step) / BilinearTaps::one);
  Tensor* from = b.gather(x, b.int32s(lower), axis);
  Tensor* rise = b.make(Op::SUB, {b.gather(x, b.int32s(upper), axis), from});
  return b.add(from, b.mul(rise, b.floats(std::move(fractions), Shape(4, 1).with(axis, length))));
}

}  // namespace

// OP(float x, int8 weights)  ->  OP(x, float weights)
DEFINE_PATTERN(
    dequantize_weights,
    "Converts the weights of a dynamic-range operator to float32, so its input is no longer rounded to 8 bits",
    .exactness = Exactness::approximate, .effects = {.drops_input_rounding = true},
    .ops = {Op::CONV_2D, Op::DEPTHWISE_CONV_2D, Op::TRANSPOSE_CONV, Op::FULLY_CONNECTED, Op::BATCH_MATMUL}) {
  Tensors inputs = node.inputs();
  Tensor*& weights = inputs.at(1);
  const bool is_quantized = weights->type.is_quantized() || ops::blocks_of(*weights) != nullptr;
  if (node.output()->dtype() != DType::FLOAT32 || !is_quantized) return no_match();
  if (weights->dtype() != DType::INT8 && !ops::is_packed(weights->dtype()))
    return decline("the weights are ", weights->dtype());
  if (std::ranges::any_of(weights->quant().zero_points, [](int64_t zero_point) { return zero_point != 0; }))
    return decline("the weights have a zero point other than 0");
  weights = dequantized(b, weights);
  return b.replace(b.remake(node, inputs));
}

// OP(q, weights)  ->  QUANTIZE(OP(DEQUANTIZE(q), float weights))
DEFINE_PATTERN(layer_in_float,
               "Runs an 8-bit convolution, matrix product, sum or mean in float, between DEQUANTIZE and QUANTIZE",
               .exactness = Exactness::within_rounding, .effects = {.is_float_island = true},
               .ops = {Op::CONV_2D, Op::DEPTHWISE_CONV_2D, Op::TRANSPOSE_CONV, Op::FULLY_CONNECTED, Op::BATCH_MATMUL,
                       Op::SUM, Op::MEAN}) {
  if (node.outputs().size() != 1 || !is_quantized_byte(node.output())) return no_match();
  Tensors inputs = node.inputs();
  for (Tensor*& input : inputs)
    if (input != nullptr && input->type.is_quantized()) input = dequantized(b, input);
  return b.replace(b.make(Op::QUANTIZE, b.make_all(node, inputs, {DType::FLOAT32}), {}, Result::like(node.output())));
}

// REDUCE_MAX(q)  ->  the same on the stored values as floats
DEFINE_PATTERN(reduce_extreme_in_float, "Runs an 8-bit REDUCE_MAX or REDUCE_MIN in float, on the quantised values",
               .effects = {.is_float_island = true}, .ops = {Op::REDUCE_MAX, Op::REDUCE_MIN}) {
  if (node.input()->dtype() != DType::INT8 && node.input()->dtype() != DType::UINT8) return no_match();
  Tensor* result = b.make_all(node, {stored_values_as_float(b, node.input()), node.input(1)}, {DType::FLOAT32}).front();
  return b.replace(float_as_stored_values(b, result, node.output()));
}

DEFINE_PATTERN(resize_in_float, "Runs an 8-bit RESIZE_BILINEAR in float, on the quantised values",
               .exactness = Exactness::within_rounding, .effects = {.is_float_island = true},
               .ops = {Op::RESIZE_BILINEAR}) {
  const DType dtype = node.input()->dtype();
  if (dtype != DType::INT8 && dtype != DType::UINT8) return no_match();
  if (!node.input(1)->is_plain_constant()) return decline("the size is computed");
  require_static_operands(node);
  Tensor* x = stored_values_as_float(b, node.input());
  if (dtype == DType::UINT8)
    x = b.make_all(node, {x, node.input(1)}, {DType::FLOAT32}).front();
  else
    for (const int axis : {2, 1}) x = resized_like_int8_kernel(b, x, axis, node.output()->shape()[axis], node.options);
  return b.replace(float_as_stored_values(b, x, node.output()));
}

}  // namespace opfit::transforms
