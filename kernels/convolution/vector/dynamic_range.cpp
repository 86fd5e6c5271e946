// The steps before and after an 8-bit product whose input is quantised at run time.
#include "kernels/convolution/vector/entries.hpp"
#include "kernels/cpu/vector/rows.hpp"

namespace opfit::kernels::OPFIT_ISA {

FloatRange find_range(const float* values, size_t count) {
  return {fold_row(values, count, 0, smaller_of), fold_row(values, count, 0, larger_of)};
}

void round_to_bytes(const RoundingJob& job) {
  const auto [from, to, count, inverse, zero_point, least_byte] = job;
  const F32 bound = in_register(splat<F32>(256.0F));
  const auto rounded = [bound, factor = inverse, zero = zero_point](const float* x) {
    const F32 bounded = min(bound, max(-bound, load<F32>(x) * factor));
    const F32 half = as<F32>((as<I32>(bounded) & INT32_MIN) | as<I32>(splat<F32>(0.5F)));
    return truncate(bounded + half) + zero;
  };
  const I8 least = splat<I8>(static_cast<int8_t>(least_byte));
  for (size_t i = 0; i < count; i += sizeof(I8)) {
    const float* x = from + i;
    store(to + i, max(least, saturate_to_bytes(rounded(x), rounded(x + lanes), rounded(x + 2 * lanes), rounded(x + 3 * lanes))));
  }
}

// The compiler vectorises these loops.
void rescale_sums(const RescaleJob& given) {
  const RescaleJob job = given;  // A copy, which no store can alias.
  const auto finish = [&job](const auto& scaled_sum) {
    for (size_t i = 0; i < job.channels; ++i)
      job.output[i] = clamp(scaled_sum(i) * job.late_scale + job.bias[i], job.clamp.min, job.clamp.max);
  };
  if (job.weight_scales == nullptr) {
    const auto *sums = static_cast<const float*>(job.sums), *unit_sums = static_cast<const float*>(job.unit_sums);
    return finish([&](size_t i) { return sums[i] - static_cast<float>(job.zero_point) * unit_sums[i]; });
  }
  const auto *sums = static_cast<const int32_t*>(job.sums), *unit_sums = static_cast<const int32_t*>(job.unit_sums);
  finish([&](size_t i) { return static_cast<float>(sums[i] - job.zero_point * unit_sums[i]) * (job.weight_scales[i] * job.early_scale); });
}

}  // namespace opfit::kernels::OPFIT_ISA
