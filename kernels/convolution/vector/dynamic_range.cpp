// The steps before and after an 8-bit product whose input is quantised at run time.
#include "kernels/convolution/vector/entries.hpp"
#include "kernels/cpu/vector/rows.hpp"

namespace opfit::kernels::OPFIT_ISA {

FloatRange find_range(const float* values, size_t count) {
  if (count < lanes) return {fold_row(values, count, 0, smaller_of), fold_row(values, count, 0, larger_of)};
  constexpr size_t chains = 4;  // They hide the latency.
  F32 least[chains]{}, most[chains]{};
  for (size_t first = 0; first < count; first += chains * lanes) {
    OPFIT_UNROLL
    for (size_t i = 0; i < chains; ++i) {
      const F32 x = load<F32>(values + min(first + i * lanes, count - lanes));
      least[i] = min(least[i], x);
      most[i] = max(most[i], x);
    }
  }
  return {fold_lanes(min(min(least[0], least[1]), min(least[2], least[3])), smaller_of),
          fold_lanes(max(max(most[0], most[1]), max(most[2], most[3])), larger_of)};
}

void round_to_bytes(const RoundingJob& job) {
  const auto [from, to, count, inverse, zero_point, min_byte] = job;
  const F32 high = in_register(splat<F32>(256.0F)), low = in_register(-high);
  const auto rounded = [low, high, factor = inverse, zero = zero_point](const float* x) {
    const F32 bounded = min(high, max(low, load<F32>(x) * factor));
    const F32 half = as<F32>((as<I32>(bounded) & INT32_MIN) | as<I32>(splat<F32>(0.5F)));
    return truncate(bounded + half) + zero;
  };
  const I8 least = splat<I8>(static_cast<int8_t>(min_byte));
  for (size_t i = 0; i < count; i += sizeof(I8)) {
    const float* x = from + i;
    store(to + i, max(least, saturate_to_bytes(rounded(x), rounded(x + lanes), rounded(x + 2 * lanes),
                                               rounded(x + 3 * lanes))));
  }
}

void rescale_sums(const RescaleJob& given) {
  const RescaleJob job = given;  // A copy, which no store can alias.
  const auto finish = [&job]<size_t Lanes>(size_t i) OPFIT_LAMBDA {
    using Floats = Vector<float, Lanes>;
    using Words = Vector<int32_t, Lanes>;
    const Words whole = load<Words>(job.sums + i) - job.zero_point * load<Words>(job.unit_sums + i);
    const Floats sum = __builtin_convertvector(whole, Floats) * (load<Floats>(job.weight_scales + i) * job.early_scale);
    store(job.output + i, clamp(sum * job.late_scale + load<Floats>(job.bias + i), splat<Floats>(job.clamp.min),
                                splat<Floats>(job.clamp.max)));
  };
  size_t channel = 0;
  for (; channel + lanes <= job.channels; channel += lanes) finish.operator()<lanes>(channel);
  for (; channel < job.channels; ++channel) finish.operator()<1>(channel);
}

}  // namespace opfit::kernels::OPFIT_ISA
