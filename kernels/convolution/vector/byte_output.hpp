// The last step of an 8-bit convolution: from sums to stored results.
#pragma once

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
      : q_(job.requantize),
        all_slopes_(q_.slopes),
        all_intercepts_{q_.intercepts[0], q_.intercepts[1]},
        output_(job.output),
        channels_(job.channels),
        is_raw_(q_.scaling == Scaling::none),
        heeds_sign_(q_.intercepts[0] != q_.intercepts[1]),
        min_(splat<I8>(static_cast<int8_t>(job.clamp.min))),
        max_(splat<I8>(static_cast<int8_t>(job.clamp.max))),
        flip_(splat<I8>(static_cast<int8_t>(q_.flip))) {
    move_to(channel);
  }

  OPFIT_INLINE void move_to(size_t channel) {
    channel_ = channel;
    count_ = channels_ - channel;
  }

  // `sums` are [pixel][panel], and include the bias.
  OPFIT_INLINE void write(const I32* sums, const size_t* offsets) const {
    if (is_raw_) return write_sums(sums, offsets);
    F32 intercepts[quad];
    OPFIT_UNROLL
    for (size_t i = 0; i < quad; ++i) intercepts[i] = of_panel(all_intercepts_[0], i);
    if (heeds_sign_) {
      OPFIT_UNROLL
      for (size_t i = 0; i < quad; ++i) intercepts[i] = sums[i] < 0 ? of_panel(all_intercepts_[1], i) : intercepts[i];
    }
    I32 estimates[quad];
    OPFIT_UNROLL
    for (size_t i = 0; i < quad; ++i)
      estimates[i] =
          truncate(multiply_add(__builtin_convertvector(sums[i], F32), of_panel(all_slopes_, i), intercepts[i]));
    auto [bytes, is_near_tie] = split_numbers(estimates, 2 * estimate_error);
    if (is_near_tie) [[unlikely]]
      bytes = exactly(q_, channel_, sums[0], sums[1], sums[2], sums[3]);
    bytes = clamp(bytes, min_, max_) ^ flip_;

    int8_t* const output = static_cast<int8_t*>(output_) + channel_;
    bool is_dense = count_ == width;
    OPFIT_UNROLL
    for (size_t i = 1; i < pixels; ++i) is_dense = is_dense && offsets[i] == offsets[0] + i * width;
    if (pixels > 1 && is_dense) return store(output + offsets[0], bytes);
    OPFIT_UNROLL
    for (size_t i = 0; i < pixels; ++i) {
      if (count_ >= width) [[likely]] {
        store(output + offsets[i], piece(bytes, i));
      } else {
        store_first(output + offsets[i], piece(bytes, i), count_);
      }
    }
  }

 private:
  static constexpr size_t width = Panels * lanes;
  static constexpr int32_t saturating_bits = 10;  // 2^10 is out of range, whatever the zero point.
  using Piece = Vector<int8_t, width>;

  OPFIT_INLINE static Piece piece(I8 bytes, size_t pixel) {
    return load<Piece>(reinterpret_cast<const char*>(&bytes) + pixel * width);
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

  [[gnu::noinline, gnu::cold]] static I8 exactly(const RequantizeJob& q, size_t channel, I32 a, I32 b, I32 c, I32 d) {
    I32 values[quad] = {a, b, c, d};
    const I32 bound = splat<I32>(2 << saturating_bits);
    for (size_t i = 0; i < quad; ++i) {
      const auto scale = q.scaling == Scaling::fixed_point ? twice_in_fixed_point : twice_in_floating_point;
      values[i] = ((clamp(scale(values[i], q, channel + i % Panels * lanes), -bound, bound) + 1) >> 1) + q.zero_point;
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

  const RequantizeJob& q_;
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
