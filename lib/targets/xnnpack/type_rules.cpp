#include <algorithm>
#include <array>
#include <cmath>

#include "ops/activation.hpp"
#include "ops/operators.hpp"
#include "ops/traits.hpp"
#include "ops/weights.hpp"
#include "targets/rules.hpp"
#include "targets/xnnpack/xnnpack.hpp"

// What XNNPACK asks of types and quantisation.
namespace opfit::targets {
namespace {

bool is_8_bit(const Tensor& tensor) { return tensor.dtype() == DType::INT8 || tensor.dtype() == DType::UINT8; }

bool has_normal_scales(const Tensor& tensor) {
  return !tensor.quant().empty() &&
         std::ranges::all_of(tensor.quant().scales, [](float scale) { return std::isnormal(scale) && scale > 0; });
}

bool has_no_zero_point(const Tensor& tensor) {
  return std::ranges::all_of(tensor.quant().zero_points, [](int64_t point) { return point == 0; });
}

bool has_one_scale(const Tensor& tensor) {
  const Quantization& quant = tensor.quant();
  return has_normal_scales(tensor) && !quant.is_per_channel() && quant.axis == 0 &&
         ops::range_of(tensor.dtype()).clamp(quant.zero_point()) == quant.zero_point();
}

std::string with_its_quantization(const Tensor& tensor) {
  if (tensor.quant().empty()) return cat(in_quotes(tensor.name), " is ", tensor.dtype());
  return cat(in_quotes(tensor.name), " is ", tensor.dtype(), " with ", tensor.quant());
}

// A rule on each data operand, which it may compare with the main input.
Rule on_data(std::string id, std::vector<Op> ops, std::string must,
             bool (*keeps)(const Tensor& tensor, const Tensor& first)) {
  return rule(std::move(id), std::move(ops), std::move(must), [keeps](const Node& node) {
    for (const Tensor* tensor : data_operands(node))
      if (!keeps(*tensor, *node.input(In::data))) return Finding(with_its_quantization(*tensor));
    return Finding();
  });
}

Rule same_quantization(std::vector<Op> ops) {
  return on_data(
      "same-quantization", std::move(ops), "all data must have the first input's scale and zero point",
      [](const Tensor& tensor, const Tensor& first) { return !is_8_bit(tensor) || tensor.quant() == first.quant(); });
}

Rule fatal(Rule unchecked) {
  unchecked.failure = FailureMode::fails_to_load;
  return unchecked;
}

Finding mixed_types(const Node& node) {
  const DType first = node.input(In::data)->dtype();
  if (node.op == Op::DEQUANTIZE || (node.op == Op::QUANTIZE && first == DType::FLOAT32)) return std::nullopt;
  for (const Tensor* tensor : data_operands(node))
    if (tensor->dtype() != first) return cat("they are ", first, " and ", tensor->dtype());
  return std::nullopt;
}

// `ratios` gives the quotients of scales that must lie in [2^low, 2^high).
Rule scale_limits(std::string id, std::vector<Op> ops, std::string_view what, int low, int high,
                  std::vector<float> (*ratios)(const Node&)) {
  return rule(std::move(id), std::move(ops),
              cat(what, " over the output scale must be at least 2^", low, " and below 2^", high),
              [=](const Node& node) -> Finding {
                if (!is_8_bit(*node.input(In::data)) || !is_8_bit(*node.output())) return std::nullopt;
                for (const float scale : ratios(node)) {
                  const float ratio = scale / node.output()->quant().scale();
                  if (!(ratio >= std::ldexp(1.0F, low) && ratio < std::ldexp(1.0F, high))) return cat("it is ", ratio);
                }
                return std::nullopt;
              });
}

std::vector<float> each_input_scale(const Node& node) {
  std::vector<float> scales;
  for (size_t i = 0; i < node.inputs().size(); ++i) scales.push_back(node.input(i)->quant().scale());
  return scales;
}

std::vector<float> largest_scale_product(const Node& node) {
  const std::vector<float>& scales = weights_of(node)->quant().scales;
  return {node.input(In::data)->quant().scale() * (scales.empty() ? 0 : std::ranges::max(scales))};
}

std::vector<float> both_slope_scales(const Node& node) {
  const float scale = node.input()->quant().scale();
  return {scale, scale * std::abs(node.options[opt::alpha])};
}

int weight_channel_axis(const Node& node) {
  if (node.op == Op::BATCH_MATMUL) return weights_of(node)->rank() - (node.options[opt::adj_y] ? 2 : 1);
  return ops::channel_axis(node);
}

bool has_delegated_blocks(const Node& node) {
  const BlockQuantization* blocks = node.op == Op::FULLY_CONNECTED ? ops::blocks_of(*weights_of(node)) : nullptr;
  if (blocks == nullptr || weights_of(node)->dtype() != DType::INT4 || node.input()->dtype() != DType::FLOAT32)
    return false;
  const ops::BlockwiseMatrix is_valid(*weights_of(node));
  return blocks->block_size % 32 == 0;
}

Finding encoded_operand(const Node& node) {
  const Tensor* allowed = has_delegated_blocks(node) ? weights_of(node) : nullptr;
  return find_in_operands(node,
                          [&](const Tensor& tensor) { return &tensor == allowed ? Finding() : encoded_data(tensor); });
}

Finding unfit_weight_type(const Node& node) {
  const Tensor& weights = *weights_of(node);
  const DType data = node.input(In::data)->dtype();
  const bool is_hybrid = data == DType::FLOAT32 && weights.dtype() == DType::INT8 && weights.is_constant() &&
                         node.op != Op::DEPTHWISE_CONV_2D;
  const bool is_packed = node.op == Op::FULLY_CONNECTED && ops::is_packed(weights.dtype()) && data != DType::UINT8 &&
                         weights.quant().is_per_channel() &&
                         weights.shape().back() % (8 / bit_width(weights.dtype())) == 0;
  if (weights.dtype() == data || is_hybrid || is_packed || has_delegated_blocks(node)) return std::nullopt;
  return cat("they are ", weights.dtype(), " and the input is ", data);
}

Finding unfit_weight_scales(const Node& node) {
  const Tensor& weights = *weights_of(node);
  const Quantization& quant = weights.quant();
  if (is_float(weights.dtype()) || has_delegated_blocks(node)) return std::nullopt;
  const bool allows_channels = node.op != Op::BATCH_MATMUL || node.input()->dtype() == DType::FLOAT32;
  const bool has_fit_axis = !quant.is_per_channel() || (allows_channels && quant.axis == weight_channel_axis(node));
  const bool is_fit = weights.dtype() == DType::UINT8
                          ? has_one_scale(weights)
                          : has_normal_scales(weights) && has_no_zero_point(weights) && has_fit_axis;
  return is_fit ? Finding() : with_its_quantization(weights);
}

// The delegate keeps float16 weights as they are if nothing else reads them.
bool stays_float16(const Tensor& tensor) {
  const auto is_weight_use = [](const Use& use) {
    return !use.is(In::data) && is_among(use.node->op, {Op::CONV_2D, Op::DEPTHWISE_CONV_2D, Op::FULLY_CONNECTED});
  };
  return tensor.producer() != nullptr && is_known_at_load(tensor) && tensor.producer()->op == Op::DEQUANTIZE &&
         tensor.producer()->input()->dtype() == DType::FLOAT16 && std::ranges::all_of(tensor.uses(), is_weight_use);
}

Finding unfit_bias_type(const Node& node) {
  const Tensor* bias = node.optional_input(In::bias);
  if (bias == nullptr) return std::nullopt;
  const Tensor& filter = *weights_of(node);
  if (stays_float16(*bias) && !stays_float16(filter)) return "only the bias is stored as float16";
  const bool is_fit = node.input(In::data)->dtype() == DType::FLOAT32
                          ? bias->dtype() == DType::FLOAT32
                          : bias->dtype() == DType::INT32 && has_normal_scales(*bias) && has_no_zero_point(*bias) &&
                                bias->quant().axis == 0 && bias->quant().scales.size() == filter.quant().scales.size();
  return is_fit ? Finding() : with_its_quantization(*bias);
}

}  // namespace

std::vector<Rule> xnnpack_type_rules() {
  using enum fb::BuiltinOperator;
  std::vector<Op> weighted = xnnpack_filter_ops();
  weighted.push_back(BATCH_MATMUL);
  return {
      on_data("type", {}, "data must be float32, or int8 or uint8 with one scale and zero point",
              [](const Tensor& tensor, const Tensor&) {
                return tensor.dtype() == DType::FLOAT32 || (is_8_bit(tensor) && has_one_scale(tensor));
              }),
      rule("dense", {},
           "tensors must be dense and stored in the file; only a float FULLY_CONNECTED may have blockwise weights, as "
           "int4 in blocks of a multiple of 32",
           encoded_operand),
      rule("one-type", {}, "inputs and outputs must have one type, unless float32 is quantised or dequantised",
           mixed_types),
      same_quantization({REDUCE_MAX, REDUCE_MIN, CONCATENATION, SLICE, STRIDED_SLICE, RESHAPE, PAD}),
      fatal(same_quantization({MAX_POOL_2D, RESIZE_BILINEAR, SPLIT, TRANSPOSE, DEPTH_TO_SPACE, SPACE_TO_DEPTH})),
      scale_limits("add-scales", {ADD, SUB}, "each input scale", -10, 8, each_input_scale),
      scale_limits("mul-scales", {MUL}, "the product of the input scales", -16, 8, largest_scale_product),
      scale_limits("requantize-scales", {QUANTIZE}, "the input scale", -8, 7, each_input_scale),
      scale_limits("slope-scales", {LEAKY_RELU}, "the input scale, with and without alpha,", -8, 7, both_slope_scales),
      fatal(scale_limits("weight-scales", weighted, "the input scale times the largest weight scale", -32, 8,
                         largest_scale_product)),
      rule("weight-type", weighted,
           "weights must have the input's type, or be constant int8 under float32 (not depthwise), or be per-channel "
           "int4 or int2 in a FULLY_CONNECTED whose rows are whole bytes",
           unfit_weight_type),
      rule("weight-quantization", weighted,
           "signed weights must have zero point 0 and one scale, or one per output channel; uint8 weights one scale",
           unfit_weight_scales),
      rule("bias-type", xnnpack_filter_ops(),
           "the bias must be float32 (stored as float16 only if the filter is), or int32 with as many scales as the "
           "filter",
           unfit_bias_type),
  };
}

}  // namespace opfit::targets
