// The modes that leave activations in float: dynamic, float16 and int4.
#include "quantize/weight_compression.hpp"

#include "ir/real_values.hpp"
#include "ops/operators.hpp"
#include "ops/weights.hpp"
#include "quantize/edits.hpp"
#include "quantize/layer_weights.hpp"
#include "rewrite/rewriter.hpp"
#include "transforms/metadata/node_forms.hpp"
#include "transforms/simplify/matching.hpp"

namespace opfit::quantizer {
namespace {

constexpr Dim min_rounded_weights = 1024;  // fewer would save nothing
constexpr Dim min_int4_outputs = 4;        // LiteRT's own kernel refuses fewer
constexpr float largest_float16 = 65504;

// The position of the operand that holds the node's weights.
size_t table_position(const Node& node) { return node.op == Op::GATHER ? 0 : 1; }

// Tables of whole numbers are indices or masks.
bool holds_weights(const Tensor* x, Dim least) {
  if (!transforms::is_float_constant(x) || x->rank() < 2 || x->shape().elements() < least) return false;
  const std::vector<float> values = real_values(x->value());
  return std::ranges::all_of(values, [](float value) { return std::abs(value) <= largest_float16; }) &&
         std::ranges::any_of(values, [](float value) { return value != std::trunc(value); });
}

// XNNPACK in TensorFlow 2.19 computes a convolution wrongly unless its bias is float16 like its filter.
Tensor* convolution_bias(const Node& node) {
  return node.op == Op::CONV_2D || node.op == Op::DEPTHWISE_CONV_2D ? node.optional_input(In::bias) : nullptr;
}

bool fits_float16(const Tensor* x) {
  return transforms::is_float_constant(x) &&
         std::ranges::all_of(real_values(x->value()), [](float value) { return std::abs(value) <= largest_float16; });
}

Array symmetric_bytes(const Tensor& weights) {
  const std::vector<float> values = real_values(weights.value());
  const auto [least, most] = std::ranges::minmax(values);
  return from_real_values(
      {DType::INT8, weights.shape(), Quantization::per_tensor(std::max(-least, most) / INT8_MAX, 0)}, values);
}

// Adding 2^23 rounds, and unlike std::round it vectorises.
float int4_value(float weight, float scale) {
  constexpr float shift = 0x1.8p23F;
  return (std::min(std::max(weight / scale, -8.0F), 7.0F) + shift) - shift;
}

CompressedWeights compressed(const Node& node, const Tensor& weights, DType precision, bool is_per_tensor) {
  const Shape& shape = weights.shape();
  if (precision == DType::FLOAT16) return {converted(weights.value(), DType::FLOAT16, {})};
  if (precision == DType::INT4 && node.op == Op::FULLY_CONNECTED && shape[1] % int4_block == 0 &&
      shape[0] >= min_int4_outputs) {
    const std::vector<float> values = real_values(weights.value());
    std::vector<float> scales;
    for (size_t i = 0; i < values.size(); i += int4_block)
      scales.push_back(int4_scale(std::span(values).subspan(i, int4_block)));
    return CompressedWeights::int4(shape, values, scales);
  }
  if (node.op == Op::GATHER || node.op == Op::BATCH_MATMUL) return {symmetric_bytes(weights)};
  const LayerWeights rows(node, is_per_tensor);
  return {rows.int8_filter(rows.scales())};
}

}  // namespace

bool has_compressible_weights(const Node& node, Mode mode) {
  if (node.outputs().size() != 1 || node.output()->dtype() != DType::FLOAT32) return false;
  const bool is_table = node.op == Op::GATHER || node.op == Op::EMBEDDING_LOOKUP || node.op == Op::BATCH_MATMUL;
  if (mode == Mode::float16)
    return (is_table || ops::is_layer(node)) && holds_weights(node.input(table_position(node)), 1) &&
           (convolution_bias(node) == nullptr || fits_float16(convolution_bias(node)));
  // LiteRT's own kernel takes the scales of the wrong rows there.
  if (node.op == Op::BATCH_MATMUL && transforms::forms::several_batch_axes.matches(node)) return false;
  // A depthwise filter is small, and slower and less accurate as bytes.
  const bool is_dense_layer = role_of(node, DType::INT8) == Role::layer && node.op != Op::DEPTHWISE_CONV_2D;
  return (is_table || is_dense_layer) && holds_weights(node.input(table_position(node)), min_rounded_weights);
}

const Tensor& compressible_weights(const Node& node) { return *node.input(table_position(node)); }

float int4_scale(std::span<const float> block, std::span<const float> importance) {
  constexpr float min_normal = 0x1p-14F;
  const auto [least, most] = std::ranges::minmax(block);
  const float unclipped = std::max(least / -8, most / 7);
  std::pair<float, float> best{INFINITY, min_normal};
  for (int step = 0; step < 8; ++step) {
    const auto scale =
        static_cast<float>(Float16(std::max(unclipped * (1 - 0.025F * static_cast<float>(step)), min_normal)));
    std::array<float, int4_block> errors{};
    for (size_t i = 0; i < int4_block; ++i) errors[i] = block[i] - scale * int4_value(block[i], scale);
    float sum = 0;
    for (size_t i = 0; i < int4_block; ++i) sum += errors[i] * errors[i] * (importance.empty() ? 1 : importance[i]);
    if (sum < best.first) best = {sum, scale};
  }
  return best.second;
}

CompressedWeights CompressedWeights::int4(const Shape& shape, std::span<const float> weights,
                                          std::span<const float> scales) {
  std::vector<uint8_t> packed(weights.size() / 2);
  for (size_t i = 0; i < weights.size(); ++i)
    packed[i / 2] |= (static_cast<int>(int4_value(weights[i], scales[i / int4_block])) & 0xf) << (i % 2 * 4);
  return {{{DType::INT4, shape}, Bytes::of(std::move(packed))},
          from_real_values({DType::FLOAT16, {shape[0], shape[1] / static_cast<Dim>(int4_block)}}, scales)};
}

WeightCompressor::Key WeightCompressor::key_of(const Node& node, const Tensor& weights, const Precisions& precisions) {
  const DType precision = precisions.of(node);
  return {weights.data.data(), weights.shape(), precision == DType::FLOAT16 ? Op::DEQUANTIZE : node.op, precision,
          precisions.is_per_tensor(node)};
}

Tensor* WeightCompressor::add_weights(Editor& editor, Node& node, const Tensor& weights, const Precisions& precisions) {
  const auto [entry, is_new] = known_.try_emplace(key_of(node, weights, precisions));
  if (is_new)
    entry->second = {weights.data, compressed(node, weights, precisions.of(node), precisions.is_per_tensor(node))};
  const auto& [values, block_scales] = entry->second.second;
  Tensor* scales = block_scales ? add_constant(editor, weights, *block_scales) : nullptr;
  Tensor* stored = add_constant(editor, weights, values);
  if (scales != nullptr)
    stored->annotations = std::make_shared<Annotations>(
        Annotations{.quantization_details = BlockQuantization{.scales = scales, .block_size = int4_block}});
  if (stored->dtype() != DType::FLOAT16) return stored;
  Tensor* expanded = add_tensor_like(editor, weights, DType::FLOAT32, {});
  add_conversion(editor, stored, expanded, node, &node);
  return expanded;
}

void WeightCompressor::compress(Editor& editor, const Precisions& precisions) {
  std::map<Key, Tensor*> in_graph;
  const auto compress_operand = [&](Node& node, size_t position) {
    Tensor* weights = node.input(position);
    Tensor*& stored = in_graph[key_of(node, *weights, precisions)];
    if (stored == nullptr) stored = add_weights(editor, node, *weights, precisions);
    editor.set_input(&node, position, stored);
    editor.sweep({weights});
    return stored;
  };
  for (Node* node : node_list(editor.graph())) {
    if (!precisions.quantizes(*node)) continue;
    const Tensor* stored = compress_operand(*node, table_position(*node));
    if (precisions.of(*node) == DType::FLOAT16) {
      if (convolution_bias(*node) != nullptr) compress_operand(*node, node->position(In::bias));
      continue;
    }
    if (node->options.has(opt::asymmetric_quantize_inputs) && stored->dtype() == DType::INT8)
      node->options.set({opt::asymmetric_quantize_inputs, true});
    if (node->op == Op::GATHER) {
      Tensor* y = node->output();
      editor.set_output(node, 0, add_tensor_like(editor, *y, DType::INT8, stored->quant()));
      add_conversion(editor, node->output(), y, *node, editor.graph().next(node));
    }
    node->version = ops::version_for(*node);
  }
  editor.commit();
}

void WeightCompressor::adopt(const Node& exact, const Node& compressed, const Precisions& precisions) {
  const Tensor &weights = compressible_weights(exact), &stored = compressible_weights(compressed);
  const BlockQuantization* blocks = ops::blocks_of(stored);
  known_[key_of(exact, weights, precisions)] = {
      weights.data, {stored.value(), blocks != nullptr ? std::optional(blocks->scales->value()) : std::nullopt}};
}

}  // namespace opfit::quantizer
