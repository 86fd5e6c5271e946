// The last step of a convolution: from sums to stored results.
#pragma once

#include <utility>

#include "kernels/convolution/vector_kernels.hpp"
#include "kernels/cpu/vector/simd.hpp"

namespace opfit::kernels::OPFIT_ISA {

// Results are finished for this many pixels at once: as bytes, they fill one vector.
inline constexpr size_t quad = 4;

class FloatOutput {
 public:
  explicit FloatOutput(const ConvolutionJob& job)
      : output_(static_cast<float*>(job.output)),
        bias_(static_cast<const float*>(job.bias)),
        channels_(job.channels),
        min_(splat<F32>(job.clamp.min)),
        max_(splat<F32>(job.clamp.max)) {}

  // Stores one vector of channels for each of some pixels.
  template <size_t Pixels>
  OPFIT_INLINE void write(const F32 (&sums)[Pixels], const size_t* offsets, size_t channel) const {
    const F32 bias = load<F32>(bias_ + channel);
    float* const output = output_ + channel;
    F32 results[Pixels];
    OPFIT_UNROLL
    for (size_t i = 0; i < Pixels; ++i) results[i] = clamp(sums[i] + bias, min_, max_);
    if (channel + lanes <= channels_) [[likely]] {
      OPFIT_UNROLL
      for (size_t i = 0; i < Pixels; ++i) store(output + offsets[i], results[i]);
    } else {
      write_some(output, offsets, results, channels_ - channel, std::make_index_sequence<lanes / 2>());
    }
  }

 private:
  // Stores the first `count` lanes by halving the vectors, which stay in registers.
  template <class V, size_t Pixels, size_t... Lane>
  OPFIT_INLINE static void write_some(float* to, const size_t* offsets, const V (&results)[Pixels], size_t count,
                                      std::index_sequence<Lane...> /*lower_half*/) {
    constexpr size_t half = sizeof...(Lane);
    if constexpr (half == 1) {
      OPFIT_UNROLL
      for (size_t i = 0; i < Pixels; ++i) to[offsets[i]] = results[i][0];
    } else {
      Vector<float, half> rest[Pixels];
      OPFIT_UNROLL
      for (size_t i = 0; i < Pixels; ++i) rest[i] = __builtin_shufflevector(results[i], results[i], Lane...);
      if (count >= half) {
        OPFIT_UNROLL
        for (size_t i = 0; i < Pixels; ++i) {
          store(to + offsets[i], rest[i]);
          rest[i] = __builtin_shufflevector(results[i], results[i], (half + Lane)...);
        }
        if (count == half) return;
        to += half;
        count -= half;
      }
      write_some(to, offsets, rest, count, std::make_index_sequence<half / 2>());
    }
  }

  float* output_;
  const float* bias_;
  size_t channels_;
  F32 min_;
  F32 max_;
};

// Each scaling mode leaves out the last bit of its shift, giving twice the result. Rounding that last bit off and
// adding the zero point are then done on 16-bit lanes, where they cost half as much and cannot overflow.
class ByteOutput {
 public:
  explicit ByteOutput(const ConvolutionJob& job)
      : output_(static_cast<int8_t*>(job.output)),
        bias_(static_cast<const int32_t*>(job.bias)),
        channels_(job.channels),
        q_(job.requantize),
        first_rounding_(product_rounding(q_.rounding != Rounding::single)),
        last_half_(splat<I16>(static_cast<int16_t>(2 * q_.zero_point + 1))),
        round_down_below_(splat<I32>(q_.rounding == Rounding::away_from_zero ? 0 : INT32_MIN)),
        min_(splat<I8>(static_cast<int8_t>(job.clamp.min))),
        max_(splat<I8>(static_cast<int8_t>(job.clamp.max))),
        flip_(splat<I8>(static_cast<int8_t>(q_.flip))) {}

  // Stores one vector of channels for each of `quad` pixels.
  OPFIT_INLINE void write(const I32* sums, const size_t* offsets, size_t channel) const {
    const I32 bias = load<I32>(bias_ + channel);
    I32 twice[quad];
    if (q_.scaling == Scaling::right_shift) [[likely]] {
      const I32 mantissa = load<I32>(q_.mantissas + channel), bits = ~load<I32>(q_.shifts + channel);
      OPFIT_UNROLL
      for (size_t i = 0; i < quad; ++i) {
        const I32 high = high_product(sums[i] + bias, mantissa, first_rounding_);
        twice[i] = shift_right(high + (high < round_down_below_), bits);
      }
    } else if (q_.scaling == Scaling::none) {
      int32_t* const output = reinterpret_cast<int32_t*>(output_) + channel;
      OPFIT_UNROLL
      for (size_t i = 0; i < quad; ++i) write_sums(output + offsets[i], sums[i] + bias, channels_ - channel);
      return;
    } else {
      const auto scale = q_.scaling == Scaling::any_shift ? scale_with_any_shift : scale_in_floating_point;
      OPFIT_UNROLL
      for (size_t i = 0; i < quad; ++i) twice[i] = scale(sums[i] + bias, q_, channel);
    }

    const I8 bytes = clamp(halve_to_bytes(twice[0], twice[1], twice[2], twice[3], last_half_), min_, max_) ^ flip_;
    if (channel + lanes <= channels_) [[likely]] {
      OPFIT_UNROLL
      for (size_t i = 0; i < quad; ++i) {
        __builtin_memcpy(output_ + offsets[i] + channel, reinterpret_cast<const char*>(&bytes) + i * lanes, lanes);
      }
    } else {
      OPFIT_UNROLL
      for (size_t i = 0; i < quad; ++i) write_some(output_ + offsets[i] + channel, bytes, i, channels_ - channel);
    }
  }

 private:
  static constexpr int32_t saturating_bits = 10;  // 2^10 is out of range, whatever the zero point.

  [[gnu::noinline]] static void write_some(int8_t* to, I8 bytes, size_t pixel, size_t count) {
    copy_short<lanes>(to, reinterpret_cast<const char*>(&bytes) + pixel * lanes, count);
  }

  [[gnu::noinline]] static void write_sums(int32_t* to, I32 sums, size_t count) {
    if (count >= lanes) return store(to, sums);
    copy_short<sizeof sums>(to, &sums, count * sizeof(int32_t));
  }

  [[gnu::noinline]] static I32 scale_with_any_shift(I32 x, const RequantizeJob& q, size_t channel) {
    const I32 mantissa = load<I32>(q.mantissas + channel), shift = load<I32>(q.shifts + channel), zero{};
    const I32 bound = splat<I32>(1 << saturating_bits), bits = max(~shift, zero);
    if (q.rounding == Rounding::single) {
      const I32 raised = clamp(x, -bound, bound) << (clamp(shift, zero, splat<I32>(saturating_bits)) + 1);
      return shift_right(high_product(shift < 0 ? x : raised, mantissa, product_rounding(false)), bits);
    }
    const I32 high = high_product(x << max(shift, zero), mantissa, product_rounding(true));
    const I32 nudge = q.rounding == Rounding::away_from_zero ? high < 0 : zero;
    return shift < 0 ? shift_right(high + nudge, bits) : 2 * clamp(high, -bound, bound);
  }

  [[gnu::noinline]] static I32 scale_in_floating_point(I32 x, const RequantizeJob& q, size_t channel) {
    using F64 = Vector<double>;
    using Half = Vector<int32_t, lanes / 2>;
    const F64 bound = splat<F64>(double{1 << saturating_bits});
    Half halves[2];
    store(halves, x);
    for (size_t i = 0; i < 2; ++i) {
      const F64 scaled = __builtin_convertvector(halves[i], F64) * load<F64>(q.scales + channel + i * lanes / 2);
      halves[i] = __builtin_convertvector(2 * clamp(scaled, -bound, bound), Half);
    }
    // After doubling and truncating, an odd value means a fraction of at least 0.5, which must round away from zero.
    const I32 twice = load<I32>(halves);
    return twice + (twice < 0);
  }

  int8_t* output_;
  const int32_t* bias_;
  size_t channels_;
  const RequantizeJob& q_;
  ProductRounding first_rounding_;
  I16 last_half_;  // With the zero point.
  I32 round_down_below_;
  I8 min_;
  I8 max_;
  I8 flip_;
};

}  // namespace opfit::kernels::OPFIT_ISA
