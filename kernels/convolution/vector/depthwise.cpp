// Depthwise convolution, four pixels by one vector of channels at a time. 8-bit values are multiplied as floats too:
// their sums are exact below 2^24, and a fused multiply-add is quicker than any widening integer form.
#include "kernels/convolution/vector/entries.hpp"
#include "kernels/convolution/vector/output.hpp"

namespace opfit::kernels::OPFIT_ISA {
namespace {

OPFIT_INLINE void write_quad(const FloatOutput& output, const F32 (&sums)[quad], const size_t* offsets,
                             size_t channel) {
  output.write(sums, offsets, channel);
}

OPFIT_INLINE void write_quad(const ByteOutput& output, const F32 (&sums)[quad], const size_t* offsets, size_t channel) {
  I32 whole[quad];
  OPFIT_UNROLL
  for (size_t i = 0; i < quad; ++i) whole[i] = __builtin_convertvector(sums[i], I32);
  output.write(whole, offsets, channel);
}

template <class Output>
void any_window(const ConvolutionJob& shared) {
  const ConvolutionJob job = shared;  // A copy, which no store can alias.
  const Output output(job);
  for (size_t first = 0; first < job.pixels; first += quad) {
    const float* inputs[quad];
    size_t offsets[quad];
    OPFIT_UNROLL
    for (size_t i = 0; i < quad; ++i) {
      const size_t pixel = min(first + i, job.pixels - 1);
      inputs[i] = static_cast<const float*>(job.input) + job.input_offsets[pixel];
      offsets[i] = job.output_offsets[pixel];
    }
    const auto* panel = static_cast<const float*>(job.panels);
    for (size_t channel = 0; channel < job.channels; channel += lanes, panel += job.panel_pitch) {
      F32 sums[quad] = {};
      for (size_t tap = 0; tap < job.runs; ++tap) {
        const F32 weight = load<F32>(panel + tap * lanes);
        const size_t at = job.run_offsets[tap] + channel;
        OPFIT_UNROLL
        for (size_t i = 0; i < quad; ++i) sums[i] = multiply_add(load<F32>(inputs[i] + at), weight, sums[i]);
      }
      write_quad(output, sums, offsets, channel);
    }
  }
}

// Neighbouring windows overlap, so each input is loaded once for all that cover it. A non-zero `Pitch` is the pixel
// stride at compile time, which makes every address a constant offset.
template <class Output, size_t Size, size_t Step, size_t Pitch>
void square_window(const ConvolutionJob& shared) {
  const ConvolutionJob job = shared;
  const Output output(job);
  const size_t row_pitch = job.run_offsets[Size], pixel_pitch = Pitch != 0 ? Pitch : job.pixel_pitch;
  for (size_t row = 0; row < job.pixels; row += job.columns) {
    for (size_t column = 0; column < job.columns; column += quad) {
      const size_t first = row + min(column, job.columns - quad);
      const float* corner = static_cast<const float*>(job.input) + job.input_offsets[first];
      const auto* panel = static_cast<const float*>(job.panels);
      for (size_t channel = 0; channel < job.channels; channel += lanes, panel += job.panel_pitch) {
        F32 sums[quad] = {};
        OPFIT_UNROLL
        for (size_t y = 0; y < Size; ++y) {
          const float* line = corner + y * row_pitch + channel;
          F32 weights[Size];
          OPFIT_UNROLL
          for (size_t x = 0; x < Size; ++x) weights[x] = in_register(load<F32>(panel + (y * Size + x) * lanes));
          OPFIT_UNROLL
          for (size_t x = 0; x < (quad - 1) * Step + Size; ++x) {
            const F32 value = in_register(load<F32>(line + x * pixel_pitch));
            OPFIT_UNROLL
            for (size_t i = 0; i < quad; ++i) {
              if (x >= i * Step && x < i * Step + Size) sums[i] = multiply_add(value, weights[x - i * Step], sums[i]);
            }
          }
        }
        write_quad(output, sums, job.output_offsets + first, channel);
      }
    }
  }
}

template <class Output, size_t Size, size_t Step>
void square_window(const ConvolutionJob& job) {
  if (job.pixel_pitch == depthwise_slice) return square_window<Output, Size, Step, depthwise_slice>(job);
  square_window<Output, Size, Step, 0>(job);
}

template <class Output>
void depthwise(const ConvolutionJob& job) {
  const auto is = [&](size_t size, size_t step) {
    return job.columns >= quad && job.adjacent_taps == size && job.runs == size * size && job.column_step == step;
  };
  if (is(3, 1)) return square_window<Output, 3, 1>(job);
  if (is(3, 2)) return square_window<Output, 3, 2>(job);
  if (is(5, 1)) return square_window<Output, 5, 1>(job);
  if (is(5, 2)) return square_window<Output, 5, 2>(job);
  any_window<Output>(job);
}

}  // namespace

void depthwise_float(const ConvolutionJob& job) { depthwise<FloatOutput>(job); }
void depthwise_bytes(const ConvolutionJob& job) { depthwise<ByteOutput>(job); }

}  // namespace opfit::kernels::OPFIT_ISA
