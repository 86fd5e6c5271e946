// Scales 32-bit sums for 8-bit results. A float estimate does for all but those near a rounding tie.
#pragma once

#include "kernels/convolution/vector_kernels.hpp"
#include "kernels/cpu/vector/simd.hpp"

namespace opfit::kernels::OPFIT_ISA {

// This many vectors of sums are finished at once: as bytes, they fill one vector.
inline constexpr size_t quad = 4;

// What becomes of a layer's sums.
enum class Finish : uint8_t { scaled, scaled_by_sign, raw };

OPFIT_INLINE Finish finish_of(const RequantizeJob& q) {
  if (q.scaling == Scaling::none) return Finish::raw;
  return q.intercepts[0] == q.intercepts[1] ? Finish::scaled : Finish::scaled_by_sign;
}

// Estimates results, with `estimate_fraction_bits`.
template <Finish Kind>
class Estimator {
 public:
  OPFIT_INLINE Estimator(const RequantizeJob& q, size_t slot)
      : slopes_(q.slopes + slot), intercepts_{q.intercepts[0] + slot, q.intercepts[1] + slot} {}

  OPFIT_INLINE I32 operator()(I32 sum, size_t panel) const {
    const auto of_panel = [panel](const float* values) OPFIT_LAMBDA { return load<F32>(values + panel * lanes); };
    F32 intercept = of_panel(intercepts_[0]);
    if constexpr (Kind == Finish::scaled_by_sign) intercept = sum < 0 ? of_panel(intercepts_[1]) : intercept;
    return truncate(multiply_add(__builtin_convertvector(sum, F32), of_panel(slopes_), intercept));
  }

 private:
  const float* slopes_;  // Copies, which no store can alias.
  const float* intercepts_[2];
};

OPFIT_INLINE bool is_near_tie(I32 estimate) { return any_lacks(estimate, (1 << estimate_fraction_bits) - tie_margin); }

OPFIT_INLINE bool is_near_tie(const I32 (&estimates)[quad]) { return is_near_tie(least_fractions(estimates)); }

inline constexpr int32_t saturating_bits = 10;  // 2^10 is out of range, whatever the zero point.

// These two leave out the last bit of the shift, giving twice the result.
inline I32 twice_in_fixed_point(I32 x, const RequantizeJob& q, size_t channel) {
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

inline I32 twice_in_floating_point(I32 x, const RequantizeJob& q, size_t channel) {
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

// Like an estimate, but its whole part is always right.
inline I32 scale_exactly(I32 sum, const RequantizeJob& q, size_t slot) {
  const I32 estimate = Estimator<Finish::scaled_by_sign>(q, slot)(sum, 0);
  if (!is_near_tie(estimate)) return estimate;
  const I32 bound = splat<I32>(2 << saturating_bits);
  const I32 twice =
      q.scaling == Scaling::fixed_point ? twice_in_fixed_point(sum, q, slot) : twice_in_floating_point(sum, q, slot);
  return (((clamp(twice, -bound, bound) + 1) >> 1) + q.zero_point) << estimate_fraction_bits;
}

// The activation's clamp, and the output's type.
class ByteRange {
 public:
  OPFIT_INLINE explicit ByteRange(const ConvolutionJob& job)
      : min_(splat<I8>(static_cast<int8_t>(job.clamp.min))),
        max_(splat<I8>(static_cast<int8_t>(job.clamp.max))),
        flip_(splat<I8>(static_cast<int8_t>(job.requantize.flip))) {}

  OPFIT_INLINE I8 operator()(I8 bytes) const { return clamp(bytes, min_, max_) ^ flip_; }

 private:
  I8 min_;
  I8 max_;
  I8 flip_;
};

}  // namespace opfit::kernels::OPFIT_ISA
