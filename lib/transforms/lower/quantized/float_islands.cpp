// Runs 8-bit operators in float, for backends that lack them or take only some scales.
#include <algorithm>
#include <cmath>

#include "ops/activation.hpp"
#include "ops/window.hpp"
#include "transforms/builders/floats.hpp"
#include "transforms/builders/matrices.hpp"
#include "transforms/builders/quantized.hpp"
#include "transforms/patterns.hpp"

namespace opfit::transforms {
namespace {

using QuantizedBounds = ops::Bounds<int64_t>;

float dequantize_value(int64_t value, const Tensor* x) {
  return x->quant().scale() * static_cast<float>(value - x->quant().zero_point());
}

Tensor* quantized_like(Builder& b, Tensor* x, const Tensor* like) {
  return b.make(Op::QUANTIZE, {x}, {}, Result::like(like));
}

// Quantises `x`, clamping the quantised values to `bounds`.
Tensor* quantized_within(Builder& b, Tensor* x, const Tensor* like, QuantizedBounds bounds) {
  const QuantizedBounds whole = ops::range_of(like->dtype());
  if (bounds.min > whole.min) x = b.make(Op::MAXIMUM, {x, b.scalar(dequantize_value(bounds.min, like))});
  if (bounds.max < whole.max) x = b.make(Op::MINIMUM, {x, b.scalar(dequantize_value(bounds.max, like))});
  return quantized_like(b, x, like);
}

// The quantised values of `x`, as whole-number floats.
Tensor* quantized_values_as_floats(Builder& b, Tensor* x) {
  Tensor* steps = b.make(Op::ROUND, {b.mul(as_float(b, x), b.scalar(1 / x->quant().scale()))});
  return plus(b, steps, static_cast<double>(x->quant().zero_point()));
}

// Replaces the node with quantised values that were computed as floats, and applies its fused activation.
Outcome replace_by_quantized_values(Builder& b, const Node& node, Tensor* values) {
  const Tensor* y = node.output();
  Tensor* steps = plus(b, values, -static_cast<double>(y->quant().zero_point()));
  return b.replace(quantized_within(b, b.mul(steps, b.scalar(y->quant().scale())), y,
                                    ops::integer_bounds(node.options.activation(), y->type)));
}

Tensor* remade_as(Builder& b, const Node& node, const Tensors& inputs, const Result& result, bool keeps_activation) {
  Operation operation = node;
  if (!keeps_activation && node.options.activation() != Activation::NONE)
    operation.options.set({opt::fused_activation_function, Activation::NONE});
  return b.make_all(std::move(operation), inputs, {result}).front();
}

// The result of a unary elementwise operator for each of the 256 inputs, from the lowest.
Integers result_table_of(const Node& node) { return mapped_by(node, domain_of(node), node.output()->type).integers(); }

// q -> DEQUANTIZE, ADD offset, clamp, QUANTIZE
//
// Fixed-point rescaling rounds twice, which shifts the rounding thresholds. An offset imitates that: it is the middle
// of the range of offsets for which all 256 inputs give the right result.
Tensor* rescaled_as_table(Builder& b, Tensor* x, const Tensor* y, const Integers& table) {
  const QuantizedBounds bounds{std::ranges::min(table), std::ranges::max(table)};
  const double step = y->quant().scale();
  ops::Bounds<double> offsets{-0.5, 0.5};
  int64_t value = ops::range_of(x->dtype()).min;
  for (const int64_t wanted : table) {
    const double gap = static_cast<double>(wanted - y->quant().zero_point()) - dequantize_value(value++, x) / step;
    if (wanted > bounds.min) offsets.min = std::max(offsets.min, gap - 0.5);
    if (wanted < bounds.max) offsets.max = std::min(offsets.max, gap + 0.5);
  }
  constexpr double float_error = 0x1p-13;  // in steps: eight roundings of a value below 256
  require(offsets.max - offsets.min >= 2 * float_error, "no offset makes float rounding match the fixed-point kernel");
  const bool needs_offset = offsets.min > -float_error || offsets.max < float_error;
  const double offset = needs_offset ? (offsets.min + offsets.max) / 2 * step : 0;
  return quantized_within(b, plus(b, as_float(b, x), offset), y, bounds);
}

// op(q...) -> DEQUANTIZE each, op, QUANTIZE
Outcome replace_by_float_form(const Node& node, Builder& b) {
  Tensors reals;
  for (Tensor* input : node.inputs()) reals.push_back(as_float(b, input));
  if (node.op == Op::RSQRT) {
    // The integer kernel gives its highest value for 0, and not every QUANTIZE does so for an infinity.
    const float highest = 256 * node.output()->quant().scale();
    reals[0] =
        b.make(Op::MAXIMUM, {reals[0], b.scalar(std::min(node.input()->quant().scale(), 1 / (highest * highest)))});
  }
  Tensor* y = node.op == Op::QUANTIZE ? reals[0] : remade_as(b, node, reals, DType::FLOAT32, true);
  return b.replace(quantized_like(b, y, node.output()));
}

bool has_one_quantization(const Node& node) {
  return std::ranges::all_of(node.inputs(), [&](const Tensor* x) { return x->quant() == node.output()->quant(); });
}

// The largest difference, in quantisation steps, between an elementwise operator's fixed-point and float results.
int64_t fixed_point_error_of(const Node& node) {
  Array reals = mapped_by({.op = Op::DEQUANTIZE}, domain_of(node), {});
  if (node.op != Op::QUANTIZE) reals = mapped_by(node, reals, {});
  const Integers by_float = mapped_by({.op = Op::QUANTIZE}, reals, node.output()->type).integers();
  const Integers table = result_table_of(node);
  int64_t worst = 0;
  for (size_t i = 0; i < table.size(); ++i) worst = std::max(worst, std::abs(table[i] - by_float[i]));
  return worst;
}

Tensor* rescaled_like_concatenation(Builder& b, Tensor* part, const Tensor* whole) {
  const Operation join{.op = Op::CONCATENATION, .options = Options("ConcatenationOptions", {})};
  return rescaled_as_table(b, part, whole, mapped_by(join, every_value_of(part), whole->type).integers());
}

// CONCATENATION(q...) -> each brought to the output's scale, CONCATENATION
Outcome requantize_concatenation_inputs(const Node& node, Builder& b,
                                        Tensor* (*rescale)(Builder&, Tensor*, const Tensor*)) {
  if (!is_all_quantized_bytes(node) || has_one_quantization(node)) return no_match();
  if (node.output()->dtype() != DType::UINT8) return decline("LiteRT rescales only uint8 inputs");
  Tensors parts = node.inputs();
  for (Tensor*& part : parts)
    if (part->quant() != node.output()->quant()) part = rescale(b, part, node.output());
  return b.replace(b.remake(node, parts));
}

}  // namespace

// q -> DEQUANTIZE, quantised values as floats, AVERAGE_POOL_2D, ROUND, QUANTIZE
//
// The reference kernel rounds halves away from zero, but ROUND rounds them to even. So the mean is scaled up slightly:
// by more than the float rounding error, but too little to push any other mean past a half.
DEFINE_PATTERN(quantized_average_pool,
               "Runs an 8-bit average pooling in float on the quantised values, rounding as the integer kernel does",
               .effects = {.is_float_island = true}, .ops = {Op::AVERAGE_POOL_2D}) {
  if (!is_all_quantized_bytes(node)) return no_match();
  constexpr Dim max_cells = 1024;
  const auto [rows, columns] = ops::Window::of_pool(node.input()->shape(), node.options);
  const Dim cells = std::min(rows.size, rows.input) * std::min(columns.size, columns.input);
  if (cells > max_cells) return decline("float32 cannot round the mean of ", cells, " cells exactly");
  Tensor* mean = remade_as(b, node, {quantized_values_as_floats(b, node.input())}, DType::FLOAT32, false);
  return replace_by_quantized_values(b, node, b.make(Op::ROUND, {b.mul(mean, b.scalar(1 + 0x1p-20F))}));
}

// These operators copy quantised values and ignore the output's scale. So run them with the input's scale, then give
// the same quantised values the output's scale.
DEFINE_PATTERN(relabel_codes,
               "Gives an operator that copies 8-bit values its input's scale, then applies the output's scale to the "
               "same values in float",
               .effects = {.is_float_island = true},
               .ops = {Op::MAX_POOL_2D, Op::RESHAPE, Op::SLICE, Op::STRIDED_SLICE, Op::TRANSPOSE, Op::DEPTH_TO_SPACE,
                       Op::SPACE_TO_DEPTH}) {
  const Tensor* x = node.input();
  const Tensor* y = node.output();
  if (!is_quantized_byte(x) || !is_quantized_byte(y) || x->dtype() != y->dtype() || x->quant() == y->quant())
    return no_match();
  return replace_by_quantized_values(
      b, node, quantized_values_as_floats(b, remade_as(b, node, node.inputs(), Result::like(x), false)));
}

DEFINE_PATTERN(
    rescale_in_float,
    "Runs an 8-bit clamp or requantisation in float, with an offset that keeps the results for all 256 inputs",
    .effects = {.is_float_island = true},
    .ops = {Op::RELU, Op::RELU6, Op::RELU_N1_TO_1, Op::RELU_0_TO_1, Op::QUANTIZE}) {
  if (!is_all_quantized_bytes(node)) return no_match();
  return b.replace(rescaled_as_table(b, node.input(), node.output(), result_table_of(node)));
}

DEFINE_PATTERN(extreme_through_float, "Runs an 8-bit MAXIMUM or MINIMUM in float, between DEQUANTIZE and QUANTIZE",
               .effects = {.is_float_island = true}, .ops = {Op::MAXIMUM, Op::MINIMUM}) {
  if (!is_all_quantized_bytes(node)) return no_match();
  if (!has_one_quantization(node)) return decline("its inputs and output are quantised differently");
  return replace_by_float_form(node, b);
}

DEFINE_PATTERN(through_float, "Runs an 8-bit operator in float, between DEQUANTIZE and QUANTIZE",
               .exactness = Exactness::within_rounding, .effects = {.is_float_island = true},
               .ops = {Op::ADD,
                       Op::SUB,
                       Op::MUL,
                       Op::SQUARED_DIFFERENCE,
                       Op::PRELU,
                       Op::SOFTMAX,
                       Op::L2_NORMALIZATION,
                       Op::AVERAGE_POOL_2D,
                       Op::RELU,
                       Op::RELU6,
                       Op::RELU_N1_TO_1,
                       Op::RELU_0_TO_1,
                       Op::LEAKY_RELU,
                       Op::HARD_SWISH,
                       Op::GELU,
                       Op::ABS,
                       Op::EXP,
                       Op::SQRT,
                       Op::RSQRT,
                       Op::DIV,
                       Op::QUANTIZE}) {
  if (!is_all_quantized_bytes(node)) return no_match();
  switch (node.op) {
    case Op::AVERAGE_POOL_2D:
      if (!has_one_quantization(node)) return decline("its input and output are quantised differently");
      break;
    case Op::ADD:
    case Op::SUB:
      // The reference keeps 19 bits below the coarser input's step.
      if (std::max(node.input(In::lhs)->quant().scale(), node.input(In::rhs)->quant().scale()) >
          node.output()->quant().scale() * 0x1p16F)
        return decline("its output scale is finer than the precision of the fixed-point sum");
      break;
    case Op::MUL:
    case Op::DIV:
    case Op::PRELU:
    case Op::SQUARED_DIFFERENCE:
    case Op::SOFTMAX:
    case Op::L2_NORMALIZATION:
      break;
    default:
      if (const int64_t steps = fixed_point_error_of(node); steps > 1)
        return decline("in float it would differ by ", steps, " quantisation steps");
  }
  return replace_by_float_form(node, b);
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

// The weights stay int8 in the file.
DEFINE_PATTERN(int16_layer_in_float,
               "Runs an int16 layer in float, between a DEQUANTIZE and a QUANTIZE on the CPU, if that is faster",
               .exactness = Exactness::approximate, .effects = {.is_float_island = true, .is_for_speed = true},
               .ops = {Op::CONV_2D, Op::DEPTHWISE_CONV_2D, Op::FULLY_CONNECTED}) {
  Tensor *x = node.input(In::data), *weights = node.input(In::weights), *bias = node.optional_input(In::bias);
  if (node.outputs().size() != 1 || x->dtype() != DType::INT16 || weights->dtype() != DType::INT8 ||
      !weights->is_plain_constant() || (bias != nullptr && !bias->is_plain_constant()))
    return no_match();
  Operation layer = node;
  if (layer.options.has(opt::quantized_bias_type)) layer.options.set({opt::quantized_bias_type, DType::FLOAT32});
  const Tensors inputs{
      b.make(Op::DEQUANTIZE, {x}, {}, DType::FLOAT32),
      b.make_all({.op = Op::DEQUANTIZE, .stays_unfolded = true}, {weights}, {DType::FLOAT32})[0],
      bias != nullptr ? dequantized(b, bias) : zero_bias(b, b.scalar(0), weights, node.output()->shape().back())};
  return b.replace(quantized_like(b, b.make_all(layer, inputs, {DType::FLOAT32})[0], node.output()));
}

DEFINE_PATTERN(rescale_parts_in_float,
               "Rescales the inputs of a uint8 CONCATENATION to the output's scale in float, keeping the results for "
               "all 256 values",
               .effects = {.is_float_island = true}, .ops = {Op::CONCATENATION}) {
  return requantize_concatenation_inputs(node, b, rescaled_like_concatenation);
}

DEFINE_PATTERN(requantize_parts, "Requantises the inputs of a uint8 CONCATENATION to the output's scale",
               .exactness = Exactness::within_rounding, .ops = {Op::CONCATENATION}) {
  return requantize_concatenation_inputs(node, b, quantized_like);
}

}  // namespace opfit::transforms
