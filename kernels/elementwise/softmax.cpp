#include "kernels/elementwise/softmax.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <span>

#include "kernels/quantization/fixed_point_math.hpp"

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

void log_softmax(const float* in, size_t depth, float* out) {
  float largest = std::numeric_limits<float>::lowest();
  for (size_t i = 0; i < depth; ++i) largest = std::max(largest, in[i]);
  float sum = 0;
  for (size_t i = 0; i < depth; ++i) sum += std::exp(in[i] - largest);
  const float log_sum = std::log(sum);
  for (size_t i = 0; i < depth; ++i) out[i] = in[i] - largest - log_sum;
}

// The whole range of int16 stands for the exponents from -10 to 0.
constexpr double int16_exponent_step = 10.0 / UINT16_MAX;

Int16Softmax::Int16Softmax(double step) : to_exp_argument_(Multiplier::of(step / int16_exponent_step)) {}

void Int16Softmax::run(const int16_t* in, size_t depth, int16_t* out) const {
  static const Int16LookupTable exponential(std::function([](double x) { return std::exp(x); }), int16_exponent_step,
                                            INT16_MAX, 2.0 / UINT16_MAX);
  static const Int16LookupTable reciprocal_of_mantissa(std::function([](double x) { return 1 / (1 + x); }),
                                                       1.0 / UINT16_MAX, INT16_MIN, 2.0 / UINT16_MAX);
  const auto saturate = [](int64_t x) { return static_cast<int16_t>(std::clamp<int64_t>(x, INT16_MIN, INT16_MAX)); };
  // A lower difference would overflow when rescaled, and this one is already far below -10.
  const int32_t lowest = INT32_MIN >> std::max(to_exp_argument_.shift, 0);

  const int16_t largest = *std::max_element(in, in + depth);
  int64_t sum = 0;
  for (size_t i = 0; i < depth; ++i) {
    out[i] = exponential(saturate(int64_t{rescale(std::max(in[i] - largest, lowest), to_exp_argument_)} + INT16_MAX));
    sum += out[i];
  }
  const int top_bit = 63 - std::countl_zero(static_cast<uint64_t>(sum));
  const auto divided = [top_bit](int64_t x) { return (x + (int64_t{1} << (top_bit - 1))) >> top_bit; };
  const int64_t reciprocal = reciprocal_of_mantissa(saturate(divided(sum << 16) - (1 << 16) + INT16_MIN));
  for (size_t i = 0; i < depth; ++i) out[i] = saturate(divided(out[i] * reciprocal));
}

QuantizedSoftmax::QuantizedSoftmax(double step) {
  const Multiplier to_q5 = Multiplier::of(step * 0x1p26);
  // Differences beyond this would leave Q5.26, and count as a probability of zero.
  const double reach = std::floor(std::ldexp(31.0, 26 - to_q5.shift));
  exponent_below_maximum_.fill(INT32_MIN);
  for (int below = 0; below < 256 && below <= reach; ++below) {
    exponent_below_maximum_[below] = rescale(-below, to_q5);
    exp_below_maximum_[below] = exp_of_negative(exponent_below_maximum_[below]);
  }
}

template <class In>
uint64_t QuantizedSoftmax::sum_of_exps(const In* in, size_t depth, In largest) const {
  uint64_t sum = 0;
  for (size_t i = 0; i < depth; ++i)
    sum += (static_cast<uint32_t>(exp_below_maximum_[largest - in[i]]) + (1U << 11)) >> 12;
  return sum;
}

// A reciprocal is one long chain of multiplications. Those of several rows overlap.
template <class In, class Out>
void QuantizedSoftmax::run(const In* in, size_t depth, Out* out, size_t rows) const {
  using Limits = std::numeric_limits<Out>;
  constexpr size_t max_rows = 8;
  for (size_t count = 0; rows > 0; rows -= count) {
    count = std::min(rows, max_rows);
    std::array<In, max_rows> largest{};
    std::array<uint64_t, max_rows> sums{};
    std::array<int64_t, max_rows> reciprocals{};
    for (size_t row = 0; row < count; ++row) {
      In most = std::numeric_limits<In>::min();
      for (const In value : std::span(in + row * depth, depth)) most = std::max(most, value);
      largest[row] = most;
    }
    for (size_t row = 0; row < count; ++row) sums[row] = sum_of_exps(in + row * depth, depth, largest[row]);
    for (size_t row = 0; row < count; ++row)
      reciprocals[row] =
          reciprocal_of_one_plus(static_cast<int32_t>((sums[row] << std::countl_zero(sums[row]) >> 32) & INT32_MAX));
    for (size_t row = 0; row < count; ++row, in += depth, out += depth) {
      // The product is rounded to 31 bits and then by `shift` more, which comes to one shift after adding both halves.
      const int shift = (44 - std::countl_zero(sums[row])) + 31 - 8 * static_cast<int>(sizeof(Out));
      const int64_t reciprocal = shift < 32 ? reciprocals[row] : 0;
      const int bits = 31 + std::min(shift, 31);
      const int64_t halves = (int64_t{1} << 30) + (int64_t{1} << (bits - 1));
      const int top = largest[row];
      for (size_t i = 0; i < depth; ++i) {
        const int64_t share = (reciprocal * exp_below_maximum_[top - in[i]] + halves) >> bits;
        out[i] = static_cast<Out>(std::min<int64_t>(share + Limits::min(), Limits::max()));
      }
    }
  }
}

template <class T>
void QuantizedSoftmax::run_log(const T* in, size_t depth, T* out) const {
  using Limits = std::numeric_limits<T>;
  const T largest = *std::max_element(in, in + depth);
  const int64_t log_sum = log_of_at_least_one(sum_of_exps(in, depth, largest));
  for (size_t i = 0; i < depth; ++i) {
    const int64_t log = std::max<int64_t>(exponent_below_maximum_[largest - in[i]] - log_sum, INT32_MIN);
    const int32_t sixteenths = rounding_shift(static_cast<int32_t>(log), 22);
    out[i] = static_cast<T>(std::clamp<int32_t>(Limits::max() + sixteenths, Limits::min(), Limits::max()));
  }
}

template void QuantizedSoftmax::run_log(const int8_t*, size_t, int8_t*) const;
template void QuantizedSoftmax::run_log(const uint8_t*, size_t, uint8_t*) const;
template void QuantizedSoftmax::run(const int8_t*, size_t, int8_t*, size_t) const;
template void QuantizedSoftmax::run(const int8_t*, size_t, int16_t*, size_t) const;
template void QuantizedSoftmax::run(const uint8_t*, size_t, uint8_t*, size_t) const;
template void QuantizedSoftmax::run(const uint8_t*, size_t, int16_t*, size_t) const;

}  // namespace opfit::kernels
