#pragma once

#include "kernels/cpu/thread_pool.hpp"
#include "ops/planner.hpp"
#include "quantize/layer_weights.hpp"

namespace opfit::quantizer {

// What one group of a layer's channels reads in the quantised model, x, and the error r that this causes in its results
// before any weight is rounded. These are sums over many output positions.
struct Moments {
  size_t inputs = 0;
  size_t outputs = 0;
  std::vector<double> sums;  // of [x, 1] times [x, 1, r]

  bool has_bias = true;  // if not, means count as 0, so that the weights must account for them

  size_t width() const { return inputs + 1 + outputs; }
  double count() const { return sums[inputs * width() + inputs]; }
  size_t error_of(size_t output) const { return inputs + 1 + output; }
  double mean(size_t column) const { return has_bias ? sums[inputs * width() + column] / count() : 0; }
  double covariance(size_t input, size_t column) const {
    return sums[input * width() + column] / count() - mean(input) * mean(column);
  }
};

// The layer's input for one sample.
struct InputPair {
  Array exact;
  Array quantized;
};

// One for each group of channels. `layer` and `weights` are the float model's.
std::vector<Moments> measure_moments(const Node& layer, const LayerWeights& weights,
                                     const std::vector<InputPair>& inputs, const ops::RunSettings& settings);

}  // namespace opfit::quantizer
