// The modes that leave activations in float: dynamic, float16 and int4.
#include "ir/real_values.hpp"
#include "ops/operators.hpp"
#include "quantize/edits.hpp"
#include "quantize/encoding.hpp"
#include "quantize/layer_weights.hpp"
#include "transforms/metadata/node_forms.hpp"
#include "transforms/simplify/matching.hpp"

namespace opfit::quantizer {
namespace {

constexpr Dim min_rounded_weights = 1024;  // fewer would save nothing
constexpr Dim int4_block = 32;
constexpr Dim min_int4_outputs = 4;  // LiteRT's own kernel refuses fewer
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

float int4_value(float weight, float scale) { return std::clamp(std::round(weight / scale), -8.0F, 7.0F); }

// The scale of least squared error, among those that clip the largest weight by little.
Float16 int4_scale(std::span<const float> block) {
  constexpr float min_normal = 0x1p-14F;
  const auto [least, most] = std::ranges::minmax(block);
  const float unclipped = std::max(least / -8, most / 7);
  std::pair<float, Float16> best{INFINITY, Float16(min_normal)};
  for (int step = 0; step < 8; ++step) {
    const Float16 stored(std::max(unclipped * (1 - 0.025F * static_cast<float>(step)), min_normal));
    const auto scale = static_cast<float>(stored);
    float error = 0;
    for (const float weight : block) error += std::pow(weight - scale * int4_value(weight, scale), 2.0F);
    if (error < best.first) best = {error, stored};
  }
  return best.second;
}

Tensor* blockwise_int4(Editor& editor, const Tensor& weights) {
  const std::vector<float> values = real_values(weights.value());
  std::vector<Float16> scales;
  std::vector<uint8_t> packed(values.size() / 2);
  for (size_t i = 0; i < values.size(); ++i) {
    if (i % int4_block == 0) scales.push_back(int4_scale(std::span(values).subspan(i, int4_block)));
    const auto value = static_cast<int>(int4_value(values[i], static_cast<float>(scales.back())));
    packed[i / 2] |= (value & 0xf) << (i % 2 * 4);
  }
  const Shape& shape = weights.shape();
  Tensor* block_scales = add_constant(editor, weights, Array::of({shape[0], shape[1] / int4_block}, std::move(scales)));
  Tensor* stored = add_constant(editor, weights, {{DType::INT4, shape}, Bytes::of(std::move(packed))});
  stored->annotations = std::make_shared<Annotations>(
      Annotations{.quantization_details = BlockQuantization{.scales = block_scales, .block_size = int4_block}});
  return stored;
}

class WeightCompressor {
 public:
  WeightCompressor(Editor& editor, Mode mode) : editor_(editor), mode_(mode) {}

  void compress(Node& node) {
    const Tensor* stored = compress_operand(node, table_position(node));
    if (mode_ == Mode::float16) {
      if (convolution_bias(node) != nullptr) compress_operand(node, 2);
      return;
    }
    if (node.options.has(opt::asymmetric_quantize_inputs) && stored->dtype() == DType::INT8)
      node.options.set({opt::asymmetric_quantize_inputs, true});
    if (node.op == Op::GATHER) {
      Tensor* y = node.output();
      editor_.set_output(&node, 0, add_tensor_like(editor_, *y, DType::INT8, stored->quant()));
      add_conversion(editor_, node.output(), y, node, editor_.graph().next(&node));
    }
    node.version = ops::version_for(node);
  }

 private:
  Tensor* compress_operand(Node& node, size_t position) {
    Tensor* weights = node.input(position);
    Tensor*& stored = stored_[{weights, mode_ == Mode::float16 ? Op::DEQUANTIZE : node.op}];
    if (stored == nullptr) stored = compressed(node, *weights);
    editor_.set_input(&node, position, stored);
    editor_.sweep({weights});
    return stored;
  }

  Tensor* compressed(Node& node, const Tensor& weights) {
    if (mode_ == Mode::float16) {
      Tensor* halves = add_constant(editor_, weights, converted(weights.value(), DType::FLOAT16, {}));
      Tensor* expanded = add_tensor_like(editor_, weights, DType::FLOAT32, {});
      add_conversion(editor_, halves, expanded, node, &node);
      return expanded;
    }
    if (mode_ == Mode::int4 && node.op == Op::FULLY_CONNECTED && weights.shape()[1] % int4_block == 0 &&
        weights.shape()[0] >= min_int4_outputs)
      return blockwise_int4(editor_, weights);
    if (node.op == Op::GATHER || node.op == Op::BATCH_MATMUL)
      return add_constant(editor_, weights, symmetric_bytes(weights));
    const LayerWeights rows(node);
    return add_constant(editor_, weights, rows.int8_filter(rows.scales()));
  }

  Editor& editor_;
  Mode mode_;
  std::map<std::pair<const Tensor*, Op>, Tensor*> stored_;
};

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

void compress_weights(Editor& editor, const std::vector<Node*>& nodes, Mode mode) {
  WeightCompressor compressor(editor, mode);
  for (Node* node : nodes) compressor.compress(*node);
  editor.commit();
}

}  // namespace opfit::quantizer
