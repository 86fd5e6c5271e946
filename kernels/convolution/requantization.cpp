#include "kernels/convolution/requantization.hpp"

#include <cmath>

namespace opfit::kernels {

RequantizationTable::RequantizationTable(const ConvolutionSpec& spec, size_t slots)
    : slopes_(slots), intercepts_{slopes_, slopes_}, mantissas_(slots), shifts_(slots), scales_(slots) {
  const Requantization& q = spec.requantization;
  const int32_t offset = signed_offset(spec.element);
  const Scaling scaling = q.in_floating_point ? Scaling::floating_point : Scaling::fixed_point;
  common_ = {.scaling = spec.raw_sums ? Scaling::none : scaling,
             .rounding = q.rounding,
             .zero_point = q.output_zero_point - offset,
             .flip = static_cast<uint8_t>(offset)};
  clamp_ = {spec.clamp.min - offset, spec.clamp.max - offset};
  for (size_t slot = 0; slot < slots; ++slot) set_estimate(slot, 0, 0);
}

// Rounding twice is rounding once, after a nudge of half a unit of the first rounding.
void RequantizationTable::set(size_t slot, double scale) {
  const Multiplier multiplier = Multiplier::of(scale);
  mantissas_[slot] = multiplier.mantissa;
  shifts_[slot] = multiplier.shift;
  scales_[slot] = scale;
  if (multiplier.shift > 0 || scale >= 1) {
    // The exact steps may wrap, so force them: an estimate of zero always counts as near a tie.
    slopes_[slot] = intercepts_[0][slot] = intercepts_[1][slot] = 0;
  } else if (common_.scaling == Scaling::floating_point) {
    set_estimate(slot, scale, 0);
  } else {
    const bool rounds_twice = common_.rounding != Rounding::single && multiplier.shift < 0;
    set_estimate(slot, std::ldexp(multiplier.mantissa, multiplier.shift - 31),
                 rounds_twice ? std::ldexp(0.5, multiplier.shift) : 0);
  }
}

void RequantizationTable::set_estimate(size_t slot, double scale, double nudge) {
  const auto intercept = [&](double added) {
    return static_cast<float>(std::ldexp(common_.zero_point + 0.5 + added, estimate_fraction_bits) + estimate_error);
  };
  slopes_[slot] = static_cast<float>(std::ldexp(scale, estimate_fraction_bits));
  intercepts_[0][slot] = intercept(nudge);
  intercepts_[1][slot] = intercept(common_.rounding == Rounding::away_from_zero ? -nudge : nudge);
}

void RequantizationTable::describe(size_t slot, ConvolutionJob& job) const {
  job.clamp = clamp_;
  RequantizeJob& q = job.requantize = common_;
  q.slopes = &slopes_[slot];
  q.intercepts[0] = &intercepts_[0][slot];
  // After a RELU, it does not matter how negative sums round.
  const bool heeds_sign = q.scaling == Scaling::fixed_point && q.rounding == Rounding::away_from_zero &&
                          clamp_.min < static_cast<float>(q.zero_point);
  q.intercepts[1] = &intercepts_[heeds_sign ? 1 : 0][slot];
  q.mantissas = &mantissas_[slot];
  q.shifts = &shifts_[slot];
  q.scales = &scales_[slot];
}

}  // namespace opfit::kernels
