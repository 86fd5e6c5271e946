#include "kernels/softmax.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "kernels/fixed_functions.hpp"
#include "kernels/fixed_point.hpp"

namespace opfit::kernels {

void softmax(const float* in, size_t depth, float beta, float* out) {
  float largest = std::numeric_limits<float>::lowest();
  for (size_t i = 0; i < depth; ++i) largest = std::max(largest, in[i]);
  float sum = 0;
  for (size_t i = 0; i < depth; ++i) {
    out[i] = std::exp((in[i] - largest) * beta);
    sum += out[i];
  }
  for (size_t i = 0; i < depth; ++i) out[i] /= sum;
}

QuantizedSoftmax::QuantizedSoftmax(double step) {
  const Multiplier to_q5 = Multiplier::of(step * 0x1p26);
  // Differences beyond this would leave Q5.26, and count as a probability of zero.
  const double reach = std::floor(std::ldexp(31.0, 26 - to_q5.shift));
  for (int below = 0; below < 256 && below <= reach; ++below)
    exp_below_maximum_[below] = exp_of_negative(rescale(-below, to_q5));
}

template <class In, class Out>
void QuantizedSoftmax::run(const In* in, size_t depth, Out* out) const {
  using Limits = std::numeric_limits<Out>;
  const In largest = *std::max_element(in, in + depth);
  uint64_t sum = 0;  // 19 fraction bits
  for (size_t i = 0; i < depth; ++i) sum += rounding_shift(exp_below_maximum_[largest - in[i]], 12);

  const int spare_bits = std::countl_zero(sum);
  const int32_t reciprocal = reciprocal_of_one_plus(static_cast<int32_t>((sum << spare_bits >> 32) & INT32_MAX));
  const int shift = (44 - spare_bits) + 31 - 8 * static_cast<int>(sizeof(Out));
  for (size_t i = 0; i < depth; ++i) {
    const int32_t share =
        rounding_shift(doubling_high_multiply(reciprocal, exp_below_maximum_[largest - in[i]]), shift);
    out[i] = static_cast<Out>(std::min<int32_t>(share + Limits::min(), Limits::max()));
  }
}

template void QuantizedSoftmax::run(const int8_t*, size_t, int8_t*) const;
template void QuantizedSoftmax::run(const int8_t*, size_t, int16_t*) const;
template void QuantizedSoftmax::run(const uint8_t*, size_t, uint8_t*) const;
template void QuantizedSoftmax::run(const uint8_t*, size_t, int16_t*) const;

}  // namespace opfit::kernels
