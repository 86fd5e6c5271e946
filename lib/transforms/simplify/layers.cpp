// Folds the operators around a convolution or FULLY_CONNECTED into it.
#include <cmath>

#include "transforms/builders/floats.hpp"
#include "transforms/builders/slicing.hpp"
#include "transforms/patterns.hpp"
#include "transforms/simplify/matching.hpp"

namespace opfit::transforms {
namespace {

constexpr std::initializer_list<Op> layer_operators{Op::CONV_2D, Op::DEPTHWISE_CONV_2D, Op::TRANSPOSE_CONV,
                                                    Op::FULLY_CONNECTED};
constexpr std::initializer_list<Op> affine_operators{Op::ADD, Op::SUB, Op::MUL, Op::DIV};

// x times a constant, or x plus one, with a value for each channel.
struct ChannelMap {
  Tensor* x;
  bool is_scale;
  std::vector<double> values;

  static std::optional<ChannelMap> of(const Node& node) {
    const bool commutes = node.op == Op::ADD || node.op == Op::MUL;
    const size_t stored = commutes && is_float_constant(node.input(In::lhs)) ? 0 : 1;
    Tensor *x = node.input(1 - stored), *constant = node.input(stored);
    if (!is_float_constant(constant) || x->rank() < std::max(1, constant->rank()) || x->is_dynamic(x->rank() - 1))
      return std::nullopt;
    const Dim count = constant->shape().elements(), channels = x->shape().back();
    if (count != 1 && (count != channels || constant->shape().back() != channels)) return std::nullopt;
    if (channels > largest_new_constant) return std::nullopt;
    std::vector<double> values = constant->value().reals();
    for (double& value : values) {
      value = node.op == Op::SUB ? -value : node.op == Op::DIV ? 1 / value : value;
      // Far larger constants are masks, or arithmetic that counts on saturating.
      if (!(std::fabs(value) <= 1e5)) return std::nullopt;
    }
    values.resize(channels, values.front());
    return ChannelMap{x, node.op == Op::MUL || node.op == Op::DIV, std::move(values)};
  }
};

// A float layer, with a copy of its bias and, once they are needed, of its weights.
class FoldedLayer {
 public:
  explicit FoldedLayer(const Node& layer) : layer_(layer), inputs_(layer.inputs()) {
    inputs_.resize(layer.position(In::bias) + 1);
    if (can_take_bias())
      bias_ = inputs_.back() != nullptr ? inputs_.back()->value().reals() : std::vector<double>(channels());
  }

  bool can_take_bias() const {
    const bool is_plain = layer_.op != Op::FULLY_CONNECTED ||
                          layer_.options[opt::weights_format] == fb::FullyConnectedOptionsWeightsFormat::DEFAULT;
    return layer_.output()->dtype() == DType::FLOAT32 && has_known_shape(*filter()) && filter()->rank() >= 2 &&
           is_plain && channels() <= largest_new_constant &&
           (inputs_.back() == nullptr || is_float_constant(inputs_.back()));
  }
  // Weights that others read too would be stored twice.
  bool can_take_scale() const { return can_take_bias() && is_float_constant(filter()) && filter()->uses().size() == 1; }

  Dim channels() const { return filter()->shape()[is_depthwise() ? 3 : 0]; }

  void fold_output(const ChannelMap& map) {
    if (map.is_scale)
      change_weights([&](float& weight, Dim output, Dim) { weight *= static_cast<float>(map.values[output]); }, 1);
    for (size_t i = 0; i < bias_.size(); ++i)
      bias_[i] = map.is_scale ? bias_[i] * map.values[i] : bias_[i] + map.values[i];
  }

  void fold_input(const ChannelMap& map) {
    change_weights(
        [&](float& weight, Dim output, Dim input) {
          if (map.is_scale)
            weight *= static_cast<float>(map.values[input]);
          else
            bias_.at(output) += weight * map.values[input];
        },
        std::ssize(map.values));
    if (!map.is_scale) weights_.clear();
    inputs_[layer_.position(In::data)] = map.x;
  }

  Outcome replace(Builder& b, Activation activation) {
    const auto is_finite = [](float weight) { return std::isfinite(weight); };
    if (!std::ranges::all_of(weights_, is_finite)) return no_match();
    if (!weights_.empty()) inputs_[layer_.position(In::weights)] = b.floats(std::move(weights_), filter()->shape());
    inputs_.back() = b.constant(Array::of_reals({DType::FLOAT32, {channels()}}, bias_));
    return b.replace(b.remake(layer_, inputs_, {{opt::fused_activation_function, activation}}));
  }

 private:
  bool is_depthwise() const { return layer_.op == Op::DEPTHWISE_CONV_2D; }
  Tensor* filter() const { return layer_.input(In::weights); }

  // Calls change(weight, its output channel, its input channel).
  template <class Change>
  void change_weights(const Change& change, Dim input_channels) {
    const Shape& shape = filter()->shape();
    weights_.resize(shape.elements());
    std::memcpy(weights_.data(), filter()->data.data(), weights_.size() * sizeof(float));
    const Dim depth = shape.back(), rows = std::ssize(weights_) / depth, rows_per_output = rows / shape[0];
    const Dim multiplier = std::max<Dim>(depth / input_channels, 1);
    for (Dim row = 0; row < rows; ++row)
      for (Dim i = 0, output = row / rows_per_output; i < depth; ++i)
        change(weights_[row * depth + i], is_depthwise() ? i : output, is_depthwise() ? i / multiplier : i);
  }

  const Node& layer_;
  Tensors inputs_;
  std::vector<float> weights_;
  std::vector<double> bias_;
};

}  // namespace

DEFINE_PATTERN(
    fold_into_previous_layer,
    "Folds ADD, SUB, MUL or DIV by a constant for each channel into the float convolution or FULLY_CONNECTED before it",
    .exactness = Exactness::within_rounding, .ops = {Op::ADD, Op::SUB, Op::MUL, Op::DIV}) {
  const auto follows_layer = [](const Tensor* x) { return sole_producer(x, layer_operators) != nullptr; };
  if (std::ranges::none_of(node.inputs(), follows_layer)) return no_match();
  const std::optional<ChannelMap> map = ChannelMap::of(node);
  const Node* layer = map ? sole_producer(map->x, layer_operators) : nullptr;
  if (!map || layer == nullptr || layer->options.activation() != Activation::NONE) return no_match();
  FoldedLayer folded(*layer);
  if (!(map->is_scale ? folded.can_take_scale() : folded.can_take_bias()) ||
      folded.channels() != std::ssize(map->values))
    return no_match();
  folded.fold_output(*map);
  return folded.replace(b, node.options.activation());
}

// An offset cannot go into a padded convolution, whose padding would get it too.
DEFINE_PATTERN(fold_into_next_layer,
               "Folds such an operator into the layer after it; an offset only if the layer does not pad",
               .exactness = Exactness::within_rounding,
               .ops = {Op::CONV_2D, Op::DEPTHWISE_CONV_2D, Op::FULLY_CONNECTED}, .harms_quantization = true) {
  const Node* before = sole_producer(node.input(), affine_operators);
  if (before == nullptr || before->options.activation() != Activation::NONE) return no_match();
  const std::optional<ChannelMap> map = ChannelMap::of(*before);
  FoldedLayer folded(node);
  if (!map || !folded.can_take_scale()) return no_match();
  const Shape& filter = node.input(In::weights)->shape();
  const Dim channels = std::ssize(map->values);
  if (node.op == Op::DEPTHWISE_CONV_2D ? filter[3] % channels != 0 : filter.back() != channels) return no_match();
  const bool is_padded =
      node.op != Op::FULLY_CONNECTED && node.options[opt::padding] == Padding::SAME && filter[1] * filter[2] > 1;
  if (is_padded && !map->is_scale) return no_match();
  folded.fold_input(*map);
  return folded.replace(b, node.options.activation());
}

DEFINE_PATTERN(fuse_activation, "Fuses a float RELU, RELU6 or RELU_N1_TO_1 into the layer or arithmetic before it",
               .exactness = Exactness::finite_inputs, .ops = {Op::RELU, Op::RELU6, Op::RELU_N1_TO_1}) {
  const Node* before =
      sole_producer(node.input(), {Op::CONV_2D, Op::DEPTHWISE_CONV_2D, Op::FULLY_CONNECTED, Op::ADD, Op::SUB, Op::MUL});
  if (before == nullptr || node.input()->dtype() != DType::FLOAT32 || before->options.activation() != Activation::NONE)
    return no_match();

  return b.replace(b.remake(*before, before->inputs(), {{opt::fused_activation_function, activation_of(node.op)}}));
}

// BATCH_TO_SPACE_ND(CONV_2D(SPACE_TO_BATCH_ND(x)))  ->  dilated CONV_2D(PAD(x))
DEFINE_PATTERN(recognize_dilation,
               "Recognises a convolution between SPACE_TO_BATCH_ND and BATCH_TO_SPACE_ND as a dilated one",
               .ops = {Op::BATCH_TO_SPACE_ND}) {
  const Node* layer = sole_producer(node.input(), {Op::CONV_2D, Op::DEPTHWISE_CONV_2D});
  const Node* spread = layer != nullptr ? sole_producer(layer->input(), {Op::SPACE_TO_BATCH_ND}) : nullptr;
  if (spread == nullptr || layer->options[opt::padding] != Padding::VALID) return no_match();
  for (const auto step : {opt::stride_h, opt::stride_w, opt::dilation_h_factor, opt::dilation_w_factor})
    if (layer->options[step] != 1) return no_match();
  Tensor* x = spread->input();
  // A dynamic-range layer rounds each image of the batch in its own way.
  if (is_float(x->dtype()) != is_float(layer->input(In::weights)->dtype()) || x->quant() != layer->input()->quant())
    return no_match();
  const Integers block = constant_integers(node.input(In::block_shape), "the block sizes"),
                 crops = constant_integers(node.input(In::paddings), "the crops");
  const Integers paddings = constant_integers(spread->input(In::paddings), "the paddings");
  if (block != constant_integers(spread->input(In::block_shape), "the block sizes") || block.size() != 2 ||
      crops.size() != 4 || paddings.size() != 4)
    return no_match();
  Integers amounts(8);
  for (size_t i = 0; i < 4; ++i) amounts[2 + i] = checked_add(paddings[i], checked_mul(crops[i], -1));
  if (std::ranges::min(amounts) < 0) return no_match();
  return b.replace(b.remake(*layer, {{In::data, b.make(Op::PAD, {x, b.int32s(amounts, {4, 2})})}},
                            {{opt::dilation_h_factor, block[0]}, {opt::dilation_w_factor, block[1]}}));
}

}  // namespace opfit::transforms
