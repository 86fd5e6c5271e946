#include <algorithm>
#include <array>
#include <cmath>

#include "ops/activation.hpp"
#include "ops/traits.hpp"
#include "ops/weights.hpp"
#include "targets/rules.hpp"
#include "targets/xnnpack/xnnpack.hpp"

// What XNNPACK asks of types and quantisation.
namespace opfit::targets {
namespace {

bool is_8_bit_code(const Tensor& tensor) { return tensor.dtype() == DType::INT8 || tensor.dtype() == DType::UINT8; }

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

// The operands that are neither weights nor parameters, and the results.
Tensors flowing_tensors(const Node& node) {
  Tensors tensors = ops::value_inputs(node);
  tensors.insert(tensors.end(), node.outputs().begin(), node.outputs().end());
  return tensors;
}

// A rule on each of those, which may compare it with the first.
Rule on_flowing(std::string id, std::vector<Op> ops, std::string must,
                bool (*keeps)(const Tensor& tensor, const Tensor& first)) {
  return {.id = std::move(id), .ops = std::move(ops), .must = std::move(must), .violation = [keeps](const Node& node) {
            for (const Tensor* tensor : flowing_tensors(node))
              if (!keeps(*tensor, *data_of(node))) return Finding(with_its_quantization(*tensor));
            return Finding();
          }};
}

Rule same_quantization(std::vector<Op> ops) {
  return on_flowing("same-quantization", std::move(ops), "all data must have the first input's scale and zero point",
                    [](const Tensor& tensor, const Tensor& first) {
                      return !is_8_bit_code(tensor) || tensor.quant() == first.quant();
                    });
}

Rule fatal(Rule rule) {
  rule.harm = FailureMode::fails_to_load;
  return rule;
}

Finding mixed_types(const Node& node) {
  const DType first = data_of(node)->dtype();
  if (node.op == Op::DEQUANTIZE || (node.op == Op::QUANTIZE && first == DType::FLOAT32)) return std::nullopt;
  for (const Tensor* tensor : flowing_tensors(node))
    if (tensor->dtype() != first) return cat("they are ", first, " and ", tensor->dtype());
  return std::nullopt;
}

// `ratios` gives the quotients of scales that must lie in [2^least, 2^most).
Rule scale_limits(std::string id, std::vector<Op> ops, std::string_view what, int least, int most,
                  std::vector<float> (*ratios)(const Node&)) {
  return {.id = std::move(id),
          .ops = std::move(ops),
          .must = cat(what, " over the output scale must be at least 2^", least, " and below 2^", most),
          .violation = [=](const Node& node) -> Finding {
            if (!is_8_bit_code(*data_of(node)) || !is_8_bit_code(*node.output())) return std::nullopt;
            for (const float scale : ratios(node)) {
              const float ratio = scale / node.output()->quant().scale();
              if (!(ratio >= std::ldexp(1.0F, least) && ratio < std::ldexp(1.0F, most))) return cat("it is ", ratio);
            }
            return std::nullopt;
          }};
}

std::vector<float> each_input_scale(const Node& node) {
  std::vector<float> scales;
  for (size_t i = 0; i < node.inputs().size(); ++i) scales.push_back(node.input(i)->quant().scale());
  return scales;
}

std::vector<float> largest_scale_product(const Node& node) {
  const std::vector<float>& scales = node.input(1)->quant().scales;
  return {data_of(node)->quant().scale() * (scales.empty() ? 0 : std::ranges::max(scales))};
}

std::vector<float> both_slope_scales(const Node& node) {
  const float scale = node.input()->quant().scale();
  return {scale, scale * std::abs(node.options[opt::alpha])};
}

int weight_channel_axis(const Node& node) {
  if (node.op == Op::BATCH_MATMUL) return node.input(1)->rank() - (node.options[opt::adj_y] ? 2 : 1);
  return node.op == Op::DEPTHWISE_CONV_2D ? 3 : 0;
}

bool has_delegated_blocks(const Node& node) {
  const BlockQuantization* blocks = node.op == Op::FULLY_CONNECTED ? ops::blocks_of(*node.input(1)) : nullptr;
  if (blocks == nullptr || node.input(1)->dtype() != DType::INT4 || node.input()->dtype() != DType::FLOAT32)
    return false;
  const ops::BlockwiseMatrix is_valid(*node.input(1));
  return blocks->block_size % 32 == 0;
}

Finding encoded_operand(const Node& node) {
  const Tensor* allowed = has_delegated_blocks(node) ? node.input(1) : nullptr;
  return find_in_operands(node,
                          [&](const Tensor& tensor) { return &tensor == allowed ? Finding() : encoded_data(tensor); });
}

Finding unfit_weight_type(const Node& node) {
  const Tensor& weights = *node.input(1);
  const DType data = data_of(node)->dtype();
  const bool is_hybrid = data == DType::FLOAT32 && weights.dtype() == DType::INT8 && weights.is_constant() &&
                         node.op != Op::DEPTHWISE_CONV_2D;
  const bool is_packed = node.op == Op::FULLY_CONNECTED && ops::is_packed(weights.dtype()) && data != DType::UINT8 &&
                         weights.quant().is_per_channel() &&
                         weights.shape().back() % (8 / bit_width(weights.dtype())) == 0;
  if (weights.dtype() == data || is_hybrid || is_packed || has_delegated_blocks(node)) return std::nullopt;
  return cat("they are ", weights.dtype(), " and the input is ", data);
}

Finding unfit_weight_scales(const Node& node) {
  const Tensor& weights = *node.input(1);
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
    const Op op = use.node->op;
    return use.operand > 0 && (op == Op::CONV_2D || op == Op::DEPTHWISE_CONV_2D || op == Op::FULLY_CONNECTED);
  };
  return tensor.producer() != nullptr && is_known_at_load(tensor) && tensor.producer()->op == Op::DEQUANTIZE &&
         tensor.producer()->input()->dtype() == DType::FLOAT16 && std::ranges::all_of(tensor.uses(), is_weight_use);
}

Finding unfit_bias_type(const Node& node) {
  const Tensor* bias = xnnpack_bias(node);
  if (bias == nullptr) return std::nullopt;
  const Tensor& filter = *node.input(1);
  if (stays_float16(*bias) && !stays_float16(filter)) return "only the bias is stored as float16";
  const bool is_fit = data_of(node)->dtype() == DType::FLOAT32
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
      on_flowing("type", {}, "data must be float32, or int8 or uint8 with one scale and zero point",
                 [](const Tensor& tensor, const Tensor&) {
                   return tensor.dtype() == DType::FLOAT32 || (is_8_bit_code(tensor) && has_one_scale(tensor));
                 }),
      {.id = "dense",
       .must = "tensors must be dense and stored in the file; only a float FULLY_CONNECTED may have blockwise weights, "
               "as int4 in blocks of a multiple of 32",
       .violation = encoded_operand},
      {.id = "one-type",
       .must = "inputs and outputs must have one type, unless float32 is quantised or dequantised",
       .violation = mixed_types},
      same_quantization({REDUCE_MAX, REDUCE_MIN, CONCATENATION, SLICE, STRIDED_SLICE, RESHAPE, PAD}),
      fatal(same_quantization({MAX_POOL_2D, RESIZE_BILINEAR, SPLIT, TRANSPOSE, DEPTH_TO_SPACE, SPACE_TO_DEPTH})),
      scale_limits("add-scales", {ADD, SUB}, "each input scale", -10, 8, each_input_scale),
      scale_limits("mul-scales", {MUL}, "the product of the input scales", -16, 8, largest_scale_product),
      scale_limits("requantize-scales", {QUANTIZE}, "the input scale", -8, 7, each_input_scale),
      scale_limits("slope-scales", {LEAKY_RELU}, "the input scale, with and without alpha,", -8, 7, both_slope_scales),
      fatal(scale_limits("weight-scales", weighted, "the input scale times the largest weight scale", -32, 8,
                         largest_scale_product)),
      {.id = "weight-type",
       .ops = weighted,
       .must = "weights must have the input's type, or be constant int8 under float32 (not depthwise), or be "
               "per-channel int4 or int2 in a FULLY_CONNECTED whose rows are whole bytes",
       .violation = unfit_weight_type},
      {.id = "weight-quantization",
       .ops = weighted,
       .must =
           "signed weights must have zero point 0 and one scale, or one per output channel; uint8 weights one scale",
       .violation = unfit_weight_scales},
      {.id = "bias-type",
       .ops = xnnpack_filter_ops(),
       .must = "the bias must be float32 (stored as float16 only if the filter is), or int32 with as many scales as "
               "the filter",
       .violation = unfit_bias_type},
  };
}

}  // namespace opfit::targets
