// The last step of an 8-bit convolution: from sums to stored results.
#pragma once

#include <utility>

#include "kernels/convolution/vector_kernels.hpp"
#include "kernels/cpu/vector/simd.hpp"

namespace opfit::kernels::OPFIT_ISA {

// This many vectors of sums are finished at once: as bytes, they fill one vector.
inline constexpr size_t quad = 4;

// Finishes `Panels` neighbouring vectors of channels, for one pixel after another.
template <size_t Panels>
class ByteOutput {
 public:
  static constexpr size_t pixels = quad / Panels;

  OPFIT_INLINE ByteOutput(const ConvolutionJob& job, size_t channel)
      : job_(job),
        all_slopes_(job.requantize.slopes),
        all_intercepts_{job.requantize.intercepts[0], job.requantize.intercepts[1]},
        output_(job.output),
        channels_(job.channels),
        is_raw_(job.requantize.scaling == Scaling::none),
        heeds_sign_(job.requantize.intercepts[0] != job.requantize.intercepts[1]),
        min_(splat<I8>(static_cast<int8_t>(job.clamp.min))),
        max_(splat<I8>(static_cast<int8_t>(job.clamp.max))),
        flip_(splat<I8>(static_cast<int8_t>(job.requantize.flip))) {
    move_to(channel);
  }

  OPFIT_INLINE void move_to(size_t channel) {
    channel_ = channel;
    count_ = channels_ - channel;
  }

  // `sums` are [pixel][panel], and include the bias. Several quads at once share one test for ties.
  template <size_t Quads = 1>
  OPFIT_INLINE void write(const I32* sums, const size_t* offsets) const {
    if (is_raw_) {
      for (size_t i = 0; i < Quads; ++i) write_sums(sums + i * quad, offsets + i * pixels);
      return;
    }
    I8 bytes[Quads];
    const bool is_near_tie = heeds_sign_ ? estimate<true>(sums, bytes) : estimate<false>(sums, bytes);
    if (is_near_tie) [[unlikely]] {
      I32 copies[Quads * quad];  // The sums themselves may be in registers.
      OPFIT_UNROLL
      for (size_t i = 0; i < Quads; ++i) {
        OPFIT_UNROLL
        for (size_t k = i * quad; k < (i + 1) * quad; ++k) copies[k] = sums[k];
      }
      I8 mended[Quads];
      mend(job_, channel_, copies, Quads, mended);
      OPFIT_UNROLL
      for (size_t i = 0; i < Quads; ++i) bytes[i] = mended[i];
    }
    OPFIT_UNROLL
    for (size_t i = 0; i < Quads; ++i) bytes[i] = clamp(bytes[i], min_, max_) ^ flip_;

    int8_t* const output = static_cast<int8_t*>(output_) + channel_;
    if (pixels > 1 && count_ == width && is_dense(offsets, Quads * pixels)) {
      OPFIT_UNROLL
      for (size_t i = 0; i < Quads; ++i) store(output + offsets[0] + i * sizeof(I8), bytes[i]);
    } else if (count_ >= width) [[likely]] {
      for_each_pixel(bytes, [&](size_t i, Piece piece) OPFIT_LAMBDA { store(output + offsets[i], piece); });
    } else {
      for_each_pixel(bytes,
                     [&](size_t i, Piece piece) OPFIT_LAMBDA { store_first(output + offsets[i], piece, count_); });
    }
  }

 private:
  static constexpr size_t width = Panels * lanes;
  static constexpr int32_t saturating_bits = 10;  // 2^10 is out of range, whatever the zero point.
  using Fractions = Vector<uint16_t>;             // In the even lanes.
  using Piece = Vector<int8_t, width>;

  template <size_t Pixel, size_t... Lane>
  OPFIT_INLINE static Piece piece_of(I8 bytes, std::index_sequence<Lane...> /*lanes*/) {
    const I32 words = as<I32>(bytes);
    return as<Piece>(Vector<int32_t, width / 4>(__builtin_shufflevector(words, words, (Pixel * width / 4 + Lane)...)));
  }

  template <size_t Quads, class Function>
  OPFIT_INLINE static void for_each_pixel(const I8 (&bytes)[Quads], const Function& function) {
    OPFIT_UNROLL
    for (size_t i = 0; i < Quads; ++i) [&]<size_t... Pixel>(std::index_sequence<Pixel...>) OPFIT_LAMBDA {
        (function(i * pixels + Pixel, piece_of<Pixel>(bytes[i], std::make_index_sequence<width / 4>())), ...);
      }
    (std::make_index_sequence<pixels>());
  }

  OPFIT_INLINE static bool is_dense(const size_t* offsets, size_t count) {
    size_t differences = 0;
    OPFIT_UNROLL
    for (size_t i = 1; i < count; ++i) differences |= offsets[i] ^ (offsets[0] + i * width);
    return differences == 0;
  }

  // True if any result is too near a tie to be sure of.
  template <bool HeedsSign, size_t Quads>
  OPFIT_INLINE bool estimate(const I32* sums, I8 (&bytes)[Quads]) const {
    Fractions least = splat<Fractions>(uint16_t{UINT16_MAX});
    OPFIT_UNROLL
    for (size_t first = 0; first < Quads * quad; first += quad) {
      I32 estimates[quad];
      OPFIT_UNROLL
      for (size_t i = 0; i < quad; ++i) {
        const I32 sum = sums[first + i];
        F32 intercept = of_panel(all_intercepts_[0], i);
        if constexpr (HeedsSign) intercept = sum < 0 ? of_panel(all_intercepts_[1], i) : intercept;
        estimates[i] = truncate(multiply_add(__builtin_convertvector(sum, F32), of_panel(all_slopes_, i), intercept));
      }
      bytes[first / quad] = whole_parts(estimates);
      const auto of = [&](size_t i) { return as<Fractions>(estimates[i]); };
      least = min(least, min(min(of(0), of(1)), min(of(2), of(3))));
    }
    return any_negative((as<I32>(least) & UINT16_MAX) - 2 * estimate_error);
  }

  // Static, so that the caller's members can stay in registers.
  [[gnu::noinline, gnu::cold]] static void mend(const ConvolutionJob& job, size_t channel, const I32* sums,
                                                size_t quads, I8* bytes) {
    const ByteOutput output(job, channel);
    for (const I32* end = sums + quads * quad; sums != end; sums += quad) {
      I8 estimated[1];
      *bytes++ = output.estimate<true>(sums, estimated) ? exactly(job.requantize, channel, sums) : estimated[0];
    }
  }

  OPFIT_INLINE F32 of_panel(const float* values, size_t vector) const {
    return load<F32>(values + channel_ + vector % Panels * lanes);
  }

  OPFIT_INLINE void write_sums(const I32* sums, const size_t* offsets) const {
    OPFIT_UNROLL
    for (size_t i = 0; i < quad; ++i) {
      const size_t first = i % Panels * lanes;
      int32_t* const to = static_cast<int32_t*>(output_) + offsets[i / Panels] + channel_ + first;
      if (first + lanes <= count_) {
        store(to, sums[i]);
      } else {
        store_first(to, sums[i], (count_ - first) * sizeof(int32_t));
      }
    }
  }

  static I8 exactly(const RequantizeJob& q, size_t channel, const I32* sums) {
    I32 values[quad];
    const I32 bound = splat<I32>(2 << saturating_bits);
    for (size_t i = 0; i < quad; ++i) {
      const auto scale = q.scaling == Scaling::fixed_point ? twice_in_fixed_point : twice_in_floating_point;
      values[i] = ((clamp(scale(sums[i], q, channel + i % Panels * lanes), -bound, bound) + 1) >> 1) + q.zero_point;
    }
    return saturate_to_bytes(values[0], values[1], values[2], values[3]);
  }

  // These two leave out the last bit of the shift, giving twice the result.
  static I32 twice_in_fixed_point(I32 x, const RequantizeJob& q, size_t channel) {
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

  static I32 twice_in_floating_point(I32 x, const RequantizeJob& q, size_t channel) {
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

  const ConvolutionJob& job_;
  const float* all_slopes_;  // Copies, which no store can alias.
  const float* all_intercepts_[2];
  void* output_;
  size_t channels_;
  size_t channel_ = 0;
  size_t count_ = 0;  // Of the job's channels, from this one on.
  bool is_raw_;
  bool heeds_sign_;
  I8 min_;
  I8 max_;
  I8 flip_;
};

}  // namespace opfit::kernels::OPFIT_ISA
