#pragma once

#include <numeric>

#include "transforms/builders/quantized.hpp"

// Helpers for lowering matrix products.
namespace opfit::transforms {

inline Tensor* with_last_axes_swapped(Builder& b, Tensor* x) {
  Integers order(x->rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.at(order.size() - 2), order.back());
  return b.transpose(x, order);
}

// The result of a FULLY_CONNECTED with constant weights, by a 1x1 CONV_2D. Each row is an image, so that dynamic range
// gives it its own scale. LiteRT's CONV_2D needs a bias, which `adds_bias` supplies if the layer has none.
inline Tensor* by_pointwise_convolution(Builder& b, const Node& layer, bool adds_bias) {
  Tensor *x = layer.input(), *weights = layer.input(1), *bias = layer.optional_input(2);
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
