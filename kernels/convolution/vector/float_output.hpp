// The last step of a float convolution: from sums to stored results.
#pragma once

#include <utility>

#include "kernels/convolution/vector_kernels.hpp"
#include "kernels/cpu/vector/simd.hpp"

namespace opfit::kernels::OPFIT_ISA {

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
    float* const output = output_ + channel;
    F32 results[Pixels];
    OPFIT_UNROLL
    for (size_t i = 0; i < Pixels; ++i) results[i] = sums[i];
    if (bias_ != nullptr) {
      const F32 bias = load<F32>(bias_ + channel);
      OPFIT_UNROLL
      for (size_t i = 0; i < Pixels; ++i) results[i] = clamp(results[i] + bias, min_, max_);
    }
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

}  // namespace opfit::kernels::OPFIT_ISA
