// Transcendental functions in fixed point, bit-exact with TFLite's quantised reference kernels.
// Qm.n has m integer bits and n fraction bits beside the sign.
#pragma once

#include <array>
#include <cstdint>
#include <functional>

#include "kernels/quantization/fixed_point.hpp"

namespace opfit::kernels {

// e^x for x <= 0, from Q5.26 to Q0.31.
int32_t exp_of_negative(int32_t x);

// 1 / (1 + x) for x in [0, 1), both Q0.31.
int32_t reciprocal_of_one_plus(int32_t x);

// ln x for x >= 1, from 19 fraction bits to Q5.26.
int32_t log_of_at_least_one(uint64_t x);

// 1 / sqrt(x), where 0 counts as 1.
Multiplier inverse_square_root(uint64_t x);

// tanh(x / 12288) and 1 / (1 + e^(-x / 12288)), in Q0.15.
inline constexpr int sigmoid_steps_per_unit = 12288;
int16_t interpolated_tanh(int64_t x);
int16_t interpolated_logistic(int64_t x);

// A function from int16 to int16, interpolated linearly over 512 segments.
class Int16LookupTable {
 public:
  // `Real` is float or double: TFLite uses both, and the samples depend on which. The output's zero point is 0.
  template <class Real>
  Int16LookupTable(const std::function<Real(Real)>& function, Real input_scale, int32_t input_zero, Real output_scale);

  int16_t operator()(int16_t x) const {
    const int segment = (x - INT16_MIN) >> 7;
    const auto rise = static_cast<int16_t>(samples_[segment + 1] - samples_[segment]);
    return static_cast<int16_t>(samples_[segment] + ((rise * (x & 127) + 64) >> 7));
  }

 private:
  static constexpr int segments = 512;
  std::array<int16_t, segments + 1> samples_{};
};

}  // namespace opfit::kernels
