#include "quantize/equalization.hpp"

#include "ir/real_values.hpp"
#include "ops/saturation.hpp"
#include "quantize/disjoint_sets.hpp"
#include "quantize/edits.hpp"
#include "quantize/layer_weights.hpp"
#include "transforms/builders/slicing.hpp"

namespace opfit::quantizer {
namespace {

// Whether the layer's weights can take a gain for each channel. Shared weights cannot, or they would need a copy.
bool absorbs_gains(const Node& node) {
  if (!ops::is_layer(node) || role_of(node, DType::INT8) != Role::layer || node.input(In::weights)->uses().size() > 1)
    return false;
  const Tensor& x = *node.input(In::data);
  const auto has_channels = [](const Tensor& t) { return t.rank() > 0 && Dim(channel_count(t)) == t.shape().back(); };
  return has_channels(x) && has_channels(*node.output()) && !x.is_constant() &&
         (node.op != Op::FULLY_CONNECTED || node.input(In::weights)->shape().back() % x.shape().back() == 0);
}

// A constant of ADD or SUB that can take a gain for each channel.
bool is_channel_offset(const Node& node, const Tensor& x) {
  return (node.op == Op::ADD || node.op == Op::SUB) && x.is_plain_constant() && x.dtype() == DType::FLOAT32 &&
         channel_count(x) == channel_count(*node.output());
}

// Finds the channels that must have the same gain. Those in the set of `pinned` must have none.
class ChannelSets {
 public:
  static constexpr size_t pinned = 0;

  explicit ChannelSets(const Graph& graph) : first_(first_channels(graph)), sets_(first_.back()) {
    for (const Tensor& tensor : graph.tensors())
      if (tensor.is_exposed() || tensor.producer() == nullptr || tensor.dtype() != DType::FLOAT32) pin(&tensor);
    for (const Node& node : graph.nodes()) {
      if (node.outputs().empty() || !connect(node))
        for (const Tensors* side : {&node.inputs(), &node.outputs()})
          for (const Tensor* tensor : *side) pin(tensor);
      if (const Activation activation = node.options.activation();
          activation != Activation::NONE && activation != Activation::RELU && activation != Activation::RELU6)
        for (const Tensor* output : node.outputs()) pin(output);
    }
  }

  size_t size() const { return first_.back(); }
  size_t of(const Tensor& tensor, size_t channel) { return sets_.find(first_[tensor.id()] + channel); }

 private:
  static std::vector<size_t> first_channels(const Graph& graph) {
    std::vector<size_t> first{pinned + 1};
    for (const Tensor& tensor : graph.tensors())
      first.push_back(first.back() + (tensor.is_retired() ? 0 : channel_count(tensor)));
    return first;
  }

  static bool has_fixed_channels(const Tensor* x) {
    return x->rank() > 0 && static_cast<Dim>(channel_count(*x)) == x->shape().back();
  }

  void pin(const Tensor* tensor) {
    for (size_t i = 0; tensor != nullptr && !tensor->is_retired() && i < channel_count(*tensor); ++i)
      sets_.unite(pinned, of(*tensor, i));
  }

  // Channel i of `part` is channel offset + i of `whole`.
  bool link(const Tensor* part, const Tensor* whole, Dim offset = 0) {
    if (!has_fixed_channels(part) || !has_fixed_channels(whole) || offset < 0 ||
        offset + part->shape().back() > whole->shape().back())
      return false;
    for (size_t i = 0; i < channel_count(*part); ++i) sets_.unite(of(*part, i), of(*whole, offset + i));
    return true;
  }

  // As a RESHAPE or broadcasting does, where the fewer channels repeat along the more.
  bool link_repeating(const Tensor* a, const Tensor* b) {
    if (channel_count(*a) > channel_count(*b)) std::swap(a, b);
    bool is_linked = channel_count(*b) % channel_count(*a) == 0;
    for (size_t i = 0; is_linked && i < channel_count(*b); i += channel_count(*a)) is_linked = link(a, b, Dim(i));
    return is_linked;
  }

  bool link_side_by_side(const Tensors& parts, const Tensor* whole) {
    Dim offset = 0;
    return std::ranges::all_of(parts, [&](const Tensor* part) {
      const bool is_along_channels = channel_count(*part) != channel_count(*whole);
      return link(part, whole, is_along_channels ? std::exchange(offset, offset + Dim(channel_count(*part))) : 0);
    });
  }

  // The gain passes through one factor: not the gate, nor the one that is broadcast.
  bool link_product(const Node& node) {
    const auto rank_as_carrier = [](const Tensor* x) {
      const bool is_free = x->producer() != nullptr && x->producer()->op != Op::LOGISTIC;
      return std::pair(is_free, x->shape().elements());
    };
    const size_t carrier = rank_as_carrier(node.input(In::rhs)) > rank_as_carrier(node.input(In::lhs)) ? 1 : 0;
    pin(node.input(1 - carrier));
    return link_repeating(node.input(carrier), node.output());
  }

  bool link_sum(const Node& node) {
    return std::ranges::all_of(node.inputs(), [&](const Tensor* x) {
      return is_channel_offset(node, *x) || link_repeating(x, node.output());
    });
  }

  bool link_by_axes(const Node& node) {
    const Tensor *x = node.input(), *y = node.output();
    ops::AxisMap map;
    if (!has_known_input_ranks(node) || !ops::infer_shapes(node, &map) || map.empty() || map.back().size() != 1)
      return false;
    const ops::AxisSource& source = map.back().front();
    const Dim offset = source.window.pad_before;
    return source.axis == x->rank() - 1 &&
           (channel_count(*x) > channel_count(*y) ? link(y, x, -offset) : link(x, y, offset));
  }

  // False if gains cannot pass through the node.
  bool connect(const Node& node) {
    if (role_of(node, DType::INT8) == Role::none) return false;
    if (ops::is_layer(node)) return absorbs_gains(node);
    switch (ops::find_definition(node)->quantization.gain) {
      case ops::Gain::repeated:
        for (const Tensor* parameter : std::span(node.inputs()).subspan(1)) pin(parameter);
        return link_repeating(node.input(), node.output());
      case ops::Gain::by_axes:
        return link_by_axes(node);
      case ops::Gain::shared:
        return link_sum(node);
      case ops::Gain::one_factor:
        return link_product(node);
      case ops::Gain::side_by_side:
        return ops::find_definition(node)->outputs.most > 1 ? link_side_by_side(node.outputs(), node.input(In::data))
                                                            : link_side_by_side(node.inputs(), node.output());
      default:
        return false;
    }
  }

  std::vector<size_t> first_;  // by tensor id, and then the total
  DisjointSets sets_;
};

// The share of the tensor's range that a channel uses: the larger of its negative and positive shares.
float share_of(const Range& channel, const Range& range) {
  return std::max(range.low < 0 ? channel.low / range.low : 0, range.high > 0 ? channel.high / range.high : 0);
}

using Gains = std::vector<std::vector<float>>;  // by tensor id and channel

Gains choose_gains(const Graph& graph, const Precisions& precisions, const Statistics& statistics, float strength) {
  constexpr float min_share = 1.0F / 128;
  ChannelSets sets(graph);
  const Ranges ranges = shared_ranges(graph, precisions, needed_ranges(graph, statistics, 8));
  std::vector<float> shares(sets.size(), min_share);
  shares[ChannelSets::pinned] = 1;
  for (const Tensor& tensor : graph.tensors()) {
    const Node* producer = tensor.producer();
    if (producer == nullptr) continue;
    Range range = ranges[tensor.id()];
    if (ops::activation_of(*producer) == Activation::RELU6) range.high = std::min(range.high, 6.0F);
    for (size_t i = 0; i < statistics[tensor.id()].channels.size(); ++i) {
      float& share = shares[sets.of(tensor, i)];
      share = std::max(share, std::min(1.0F, share_of(statistics[tensor.id()].channels[i], range)));
    }
  }
  // A dense layer has one scale for the weights of all its input channels, so a gain costs it precision.
  std::vector<float> strengths(sets.size(), std::max(strength, 0.85F));
  for (const Node& node : graph.nodes())
    if (ops::is_layer(node) && node.op != Op::DEPTHWISE_CONV_2D && absorbs_gains(node))
      for (size_t i = 0; i < channel_count(*node.input(In::data)); ++i)
        strengths[sets.of(*node.input(In::data), i)] = strength;
  Gains gains(graph.tensors().size());
  for (const Tensor& tensor : graph.tensors())
    for (size_t i = 0; !tensor.is_retired() && i < channel_count(tensor); ++i)
      gains[tensor.id()].push_back(std::pow(shares[sets.of(tensor, i)], -strengths[sets.of(tensor, i)]));
  return gains;
}

bool has_gain(const std::vector<float>& gains) { return !gains.empty() && std::ranges::max(gains) > 1; }

void scale_offsets(Editor& editor, Node& node, const std::vector<float>& gains, Statistics& statistics) {
  for (size_t operand = 0; operand < node.inputs().size(); ++operand) {
    Tensor* offset = node.inputs()[operand];
    if (offset == nullptr || !is_channel_offset(node, *offset)) continue;
    std::vector<float> values = real_values(offset->value());
    for (size_t i = 0; i < values.size(); ++i) values[i] *= gains[i % gains.size()];
    const auto [least, most] = std::ranges::minmax(values);
    editor.set_input(&node, operand, add_constant(editor, *offset, Array::of(offset->shape(), std::move(values))));
    editor.sweep({offset});
    statistics.resize(editor.graph().tensors().size());
    statistics.back().channels = {{std::min(least, 0.0F), std::max(most, 0.0F)}};
  }
}

}  // namespace

void scale_layer(Editor& editor, Node& layer, const std::vector<float>& before, const std::vector<float>& after) {
  LayerWeights weights(layer);
  for (size_t channel = 0; channel < weights.channels; ++channel) {
    const std::span<float> row = weights.row(channel);
    for (size_t i = 0; i < row.size(); ++i)
      row[i] *= after[channel] / before[weights.input_channel(channel, i, before.size())];
    weights.bias[channel] *= after[channel];
  }
  Tensors inputs = layer.inputs();
  inputs.resize(layer.position(In::bias) + 1);
  inputs.back() = add_constant(editor, *layer.output(), Array::of({std::ssize(weights.bias)}, weights.bias));
  inputs[layer.position(In::weights)] = add_constant(editor, *layer.input(In::weights), weights.float_filter());
  with_inputs(editor, layer, inputs);
}

Statistics equalize(Editor& editor, const Precisions& precisions, Statistics statistics, float strength) {
  const Gains gains = choose_gains(editor.graph(), precisions, statistics, strength);
  for (Node* node : node_list(editor.graph())) {
    if (node->outputs().empty()) continue;
    const std::vector<float>& after = gains[node->output()->id()];
    if (absorbs_gains(*node)) {
      const std::vector<float>& before = gains[node->input(In::data)->id()];
      if (has_gain(before) || has_gain(after)) scale_layer(editor, *node, before, after);
    } else if (has_gain(after)) {
      scale_offsets(editor, *node, after, statistics);
    }
  }
  for (size_t id = 0; id < gains.size(); ++id) {
    if (!has_gain(gains[id])) continue;
    if (std::string& name = editor.graph().tensors()[id].name; !name.ends_with(ops::equalized_suffix))
      name += ops::equalized_suffix;
    std::vector<Range>& channels = statistics[id].channels;
    for (size_t i = 0; i < channels.size(); ++i) channels[i] = channels[i].times(gains[id][i]);
  }
  statistics.resize(editor.graph().tensors().size());
  return statistics;
}

}  // namespace opfit::quantizer
