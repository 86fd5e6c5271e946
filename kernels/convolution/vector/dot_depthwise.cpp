// 8-bit depthwise convolution on the dot product instruction.
#include "kernels/convolution/vector/byte_output.hpp"
#include "kernels/convolution/vector/entries.hpp"

#if defined(OPFIT_BYTE_DOT)
namespace opfit::kernels::OPFIT_ISA {
namespace {

template <size_t Rows>
[[gnu::noinline]] void dot_stretches(const DotDepthwiseJob& job) {
  const ConvolutionJob& layer = job.layer;
  ByteOutput<quad> output(layer, 0);
  // Copies, which no store can alias.
  const auto *const input = static_cast<const int32_t*>(layer.input), *const bias =
                                                                          static_cast<const int32_t*>(layer.bias);
  const auto* const all_weights = static_cast<const int32_t*>(layer.panels);
  const size_t *const first_run = layer.run_offsets, *const end_run = first_run + layer.runs;
  const size_t pitch = layer.panel_pitch, second_row = job.second_row;
  using Bytes = decltype(ByteDot::weights(nullptr));
  for (const DotStretch *stretch = job.stretches, *end = stretch + job.count; stretch != end; ++stretch) {
    I32 sums[Rows * quad];
    const int32_t* inputs[quad];
    OPFIT_UNROLL
    for (size_t i = 0; i < quad; ++i) {
      inputs[i] = input + stretch->inputs[i];
      OPFIT_UNROLL
      for (size_t row = 0; row < Rows; ++row) sums[row * quad + i] = load<I32>(bias + stretch->channel + i * lanes);
    }
    const int32_t* weights = all_weights + stretch->channel;
    const size_t* run = first_run;
    do {
      OPFIT_UNROLL
      for (size_t i = 0; i < quad; ++i) {
        const Bytes x = in_register(load<Bytes>(inputs[i] + *run));
        OPFIT_UNROLL
        for (size_t row = 0; row < Rows; ++row)
          sums[row * quad + i] = ByteDot::add(sums[row * quad + i], x, load<Bytes>(weights + row * pitch + i * lanes));
      }
      weights += 2 * pitch;
    } while (++run != end_run);
    output.move_to(stretch->channel);
    const size_t offsets[] = {stretch->pixel, stretch->pixel + second_row};
    output.write<Rows>(sums, offsets);
  }
}

}  // namespace

void interleave(const InterleaveJob& job) {
  const uint8_t *const a = job.rows[0], *const b = job.rows[1], *const c = job.rows[2], *const d = job.rows[3];
  const I8 flip = splat<I8>(static_cast<int8_t>(job.flip));
  int32_t* const to = job.to;
  const size_t last = job.length - sizeof(I8);
  for (size_t next = 0; next < last + sizeof(I8); next += sizeof(I8)) {
    const size_t i = min(next, last);
    store_interleaved(to + i, load<I8>(a + i) ^ flip, load<I8>(b + i) ^ flip, load<I8>(c + i) ^ flip,
                      load<I8>(d + i) ^ flip);
  }
}

void dot_depthwise(const DotDepthwiseJob& job) { job.second_row != 0 ? dot_stretches<2>(job) : dot_stretches<1>(job); }

}  // namespace opfit::kernels::OPFIT_ISA
#endif
