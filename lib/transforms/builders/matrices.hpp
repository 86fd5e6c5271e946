#pragma once

#include <numeric>

#include "ops/operators.hpp"
#include "transforms/builders/quantized.hpp"

// Helpers for lowering matrix products.
namespace opfit::transforms {

inline Tensor* with_last_axes_swapped(Builder& b, Tensor* x) {
  Integers order(x->rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.at(order.size() - 2), order.back());
  return b.transpose(x, order);
}

// A BATCH_MATMUL with a TRANSPOSE in place of its adj_x, and with `also_right` of its adj_y.
inline Tensors with_adjoints_transposed(Builder& b, const Node& node, bool also_right) {
  const auto operand = [&](In name, bool transposes) {
    Tensor* x = node.input(name);
    require(!transposes || !x->quant().is_per_channel(), in_quotes(x->name), " is quantised per channel");
    return transposes ? with_last_axes_swapped(b, x) : x;
  };
  const bool adj_y = node.options[opt::adj_y];
  return b.remake(node, {operand(In::lhs, node.options[opt::adj_x]), operand(In::rhs, adj_y && also_right)},
                  {{opt::adj_x, false}, {opt::adj_y, adj_y && !also_right}});
}

// Whether a FULLY_CONNECTED has an input of this type, and constant int8 weights.
inline bool has_int8_weights(const Node& layer, DType input) {
  const Tensor* weights = layer.input(In::weights);
  return layer.input()->dtype() == input && weights->dtype() == DType::INT8 && weights->is_plain_constant();
}

// Whether it is a dynamic-range layer with a scale for each channel, and its weights in the usual order.
inline bool has_dynamic_range_per_channel(const Node& layer) {
  return has_int8_weights(layer, DType::FLOAT32) && layer.input(In::weights)->quant().is_per_channel() &&
         layer.options[opt::weights_format] == fb::FullyConnectedOptionsWeightsFormat::DEFAULT &&
         !ops::has_quant_spec(layer);
}

// The result of a FULLY_CONNECTED with constant weights, by a 1x1 CONV_2D. Each row is an image, so that dynamic range
// gives it its own scale. LiteRT's CONV_2D needs a bias, which `adds_bias` supplies if the layer has none.
inline Tensor* by_pointwise_convolution(Builder& b, const Node& layer, bool adds_bias) {
  Tensor *x = layer.input(), *weights = layer.input(In::weights), *bias = layer.optional_input(In::bias);
  const Dim units = weights->shape()[0], depth = weights->shape()[1];
  const Dim rows = has_known_shape(*x) ? x->shape().elements() / depth : dynamic_dim;
  Tensors inputs{b.reshape(x, {rows, 1, 1, depth}),
                 b.constant({weights->type.with_shape({units, 1, 1, depth}), weights->data})};
  if (bias == nullptr && adds_bias) bias = zero_bias(b, inputs[0], inputs[1], units);
  if (bias != nullptr) inputs.push_back(bias);
  Tensor* y = b.make(Op::CONV_2D, inputs,
                     {{opt::padding, Padding::VALID},
                      {opt::stride_h, 1},
                      {opt::stride_w, 1},
                      {opt::fused_activation_function, layer.options.activation()}},
                     Result::like(layer.output()));
  return b.reshape(y, open_shape(layer.output()));
}

}  // namespace opfit::transforms
