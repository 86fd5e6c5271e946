#include "quantize/gates.hpp"

#include <algorithm>
#include <cmath>

#include "ops/saturation.hpp"
#include "quantize/equalization.hpp"
#include "rewrite/builder.hpp"
#include "rewrite/rewriter.hpp"

namespace opfit::quantizer {
namespace {

bool is_layer_result(const Tensor& x) {
  const Node* layer = x.producer();
  return layer != nullptr && x.rank() == 4 && !x.is_exposed() && !x.is_dynamic(3) && ops::is_layer(*layer) &&
         role_of(*layer, DType::INT8) == Role::layer && layer->options.activation() == Activation::NONE &&
         layer->input(In::weights)->uses().size() == 1;
}

// Whether the node is HARD_SWISH(x), or the LOGISTIC of x * LOGISTIC(x), and nothing else reads x.
bool is_gate(const Node& node) {
  if ((node.op != Op::HARD_SWISH && node.op != Op::LOGISTIC) || !is_layer_result(*node.input())) return false;
  const Node* product = node.output()->only_reader();
  if (node.op == Op::HARD_SWISH) return node.input()->uses().size() == 1;
  return node.input()->uses().size() == 2 && product != nullptr && product->op == Op::MUL &&
         std::ranges::count(product->inputs(), node.input()) == 1;
}

// How many times finer the channels' steps could be, as a root mean square.
double unevenness(const TensorStatistics& seen) {
  constexpr float max_gain = 32;
  const float width = seen.range().width();
  double sum = 0;
  for (const Range& channel : seen.channels) sum += std::pow(width / std::max(channel.width(), width / max_gain), 2);
  return std::sqrt(sum / static_cast<double>(seen.channels.size()));
}

Tensor* scaled(Builder& b, Tensor* x, float factor, float offset, Activation activation) {
  const Dim channels = x->shape()[3];
  return b.make(Op::DEPTHWISE_CONV_2D,
                {x, b.floats(std::vector(channels, factor), {1, 1, 1, channels}),
                 b.floats(std::vector(channels, offset), {channels})},
                {{opt::padding, Padding::VALID},
                 {opt::stride_h, 1},
                 {opt::stride_w, 1},
                 {opt::depth_multiplier, 1},
                 {opt::fused_activation_function, activation}});
}

}  // namespace

Heirs separate_gates(Editor& editor, Statistics& statistics) {
  constexpr double min_unevenness = 4;
  Heirs heirs;
  for (Node* node : node_list(editor.graph())) {
    if (node->is_detached() || !is_gate(*node)) continue;
    Tensor *x = node->input(), *y = node->output();
    TensorStatistics seen = statistics[x->id()];
    const float least = ops::distinguished_range(*x, 8).min;
    for (Range& channel : seen.channels) channel.low = std::max(channel.low, least);
    if (seen.channels.empty() || !(unevenness(seen) >= min_unevenness)) continue;

    Builder b(editor, node, "quantize");
    TensorStatistics of_gate = seen;
    Tensor* gate = nullptr;
    if (node->op == Op::LOGISTIC) {
      editor.set_input(node, 0, gate = scaled(b, x, 1, 0, Activation::NONE));
    } else {  // x / 6 * RELU6(x + 3), where the layer does the division
      b.replace(b.mul(x, gate = scaled(b, x, 6, 3, Activation::RELU6)));
      const std::vector<float> ones(channel_count(*x->producer()->input(In::data)), 1);
      scale_layer(editor, *x->producer(), ones, std::vector(seen.channels.size(), 1.0F / 6));
      x->name += ops::equalized_suffix;
      for (Range& channel : of_gate.channels) channel = {0, std::min(channel.high + 3, 6.0F)};
      for (Range& channel : seen.channels) channel = channel.times(1.0F / 6);
    }
    statistics.resize(editor.graph().tensors().size());
    statistics[x->id()] = seen;
    statistics[gate->id()] = of_gate;
    heirs.emplace_back(gate->id(), y->id());
  }
  return heirs;
}

}  // namespace opfit::quantizer
