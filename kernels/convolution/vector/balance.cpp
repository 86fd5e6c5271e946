// Scales packed weights for Winograd's inner product, so that each input and each channel carries about the same
// weight.
#include "kernels/convolution/vector/balance.hpp"

#include "kernels/convolution/vector/entries.hpp"
#include "kernels/cpu/vector/rows.hpp"

#if OPFIT_VECTOR_BYTES == 64
namespace opfit::kernels::OPFIT_ISA {
namespace {

// Adds each weight's share of its channel's squares to the scratch memory. False unless the weights are finite, dense
// and of both signs. A mel filter bank must give no negative result, and a triangular matrix none that depends on later
// inputs.
bool weigh_inputs(const BalanceJob& job) {
  float nonzero = 0, negative = 0;
  for (size_t p = 0; p < job.count; ++p) {
    const float* const panel = job.panels + p * job.panel_pitch;
    F32 squares{};
    I32 nonzeros{}, negatives{};
    for (size_t k = 0; k < job.depth; ++k) {
      const F32 w = load<F32>(panel + k * lanes);
      squares = multiply_add(w, w, squares);
      nonzeros -= w != 0;
      negatives -= w < 0;
    }
    if (any_negative(~(squares < most_squares))) return false;
    nonzero += fold_lanes(__builtin_convertvector(nonzeros, F32), sum_of);
    negative += fold_lanes(__builtin_convertvector(negatives, F32), sum_of);
    const F32 inverse = 1 / square_root(max(squares, splat<F32>(least_squares)));
    for (size_t k = 0; k < job.depth; ++k) {
      const F32 w = load<F32>(panel + k * lanes) * inverse;
      store(job.scratch + k * lanes, multiply_add(w, w, load<F32>(job.scratch + k * lanes)));
    }
  }
  const auto all = static_cast<float>(job.count * lanes * job.depth);
  return nonzero > 0.6F * all && negative > nonzero / 5 && negative < nonzero * 4 / 5;
}

// Every other pair has opposite signs, so that the products of positive inputs cancel and the partial sums stay small.
void choose_input_scales(const BalanceJob& job) {
  const auto channels = static_cast<float>(job.count * lanes);
  for (size_t k = 0; k < job.depth; ++k) {
    const float share = fold_lanes(load<F32>(job.scratch + k * lanes), sum_of) / channels;
    const float scale = rough_root<int32_t>(max(share, 0x1p-60F)) * (k % (2 * triple) == 0 ? -1.0F : 1.0F);
    job.balance.input_scales[k] = scale;
    job.scratch[k] = 1 / scale;
  }
}

void balance_panel(const BalanceJob& job, size_t p) {
  float* const panel = job.panels + p * job.panel_pitch;
  const auto weight = [&](size_t k) { return load<F32>(panel + k * lanes); };
  F32 squares{}, terms{};
  I32 is_used{};
  for (size_t k = 0; k < job.depth; ++k) {
    const F32 w = weight(k) * job.scratch[k];
    squares = multiply_add(w, w, squares);
    is_used |= w != 0;
  }
  const F32 scale = rough_root<I32>(max(squares, splat<F32>(least_squares))), inverse = 1 / scale;
  for (size_t k = 0; k < job.depth; ++k) {
    store(panel + k * lanes, weight(k) * job.scratch[k] * inverse);
    if (k % triple == 1) terms = multiply_add(weight(k - 1), weight(k), terms);
  }
  store(job.balance.channel_scales + p * lanes, is_used ? scale : F32{});
  store(job.balance.weight_terms + p * lanes, terms);
}

}  // namespace

bool balance_weights(const BalanceJob& job) {
  if (!weigh_inputs(job)) return false;
  choose_input_scales(job);
  for (size_t p = 0; p < job.count; ++p) balance_panel(job, p);
  return true;
}

}  // namespace opfit::kernels::OPFIT_ISA
#endif
