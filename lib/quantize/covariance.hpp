#pragma once

#include <array>

#include "quantize/moments.hpp"

namespace opfit::quantizer {

// A value for each of several output channels, which are solved for together so that the compiler can vectorise.
using Lanes = std::array<float, 32>;

// The Cholesky factor of a layer's inputs' covariance, with a ridge that grows as the data get scarce. Vectors have an
// entry for each input.
class Covariance {
 public:
  explicit Covariance(const Moments& moments);

  void solve(std::vector<Lanes>& values) const;

  // Rounds each weight to a multiple of its scale, from `least` to `most`, and lets those that are not yet rounded make
  // up for its error. The inputs that vary most go first. This is GPTQ.
  void round(std::vector<Lanes>& weights, const std::vector<Lanes>& scales, size_t inputs_per_scale, float least,
             float most) const;

 private:
  std::span<const float> before(size_t i) const { return std::span(factor_).subspan(i * size_, i); }
  std::span<const float> after(size_t i) const { return std::span(factor_).subspan(i * size_ + i + 1, size_ - i - 1); }
  float diagonal(size_t i) const { return factor_[i * size_ + i]; }

  size_t size_;
  std::vector<size_t> order_;  // the inputs, by rising variance
  std::vector<float> factor_;  // in that order: the lower triangle, and its transpose above
};

}  // namespace opfit::quantizer
