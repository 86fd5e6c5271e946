// Depthwise convolution, four pixels by one or two vectors of channels at a time. 8-bit values are multiplied as floats
// too: their sums are exact below 2^24, and a fused multiply-add is quicker than any widening integer form.
#include "kernels/convolution/vector/byte_output.hpp"
#include "kernels/convolution/vector/depthwise_tile.hpp"
#include "kernels/convolution/vector/entries.hpp"
#include "kernels/convolution/vector/float_output.hpp"

namespace opfit::kernels::OPFIT_ISA {
namespace {

template <size_t Panels>
class FloatResults {
 public:
  FloatResults(const ConvolutionJob& job, size_t channel) : output_(job), channel_(channel) {}

  OPFIT_INLINE void write(const F32 (&sums)[Panels][tile_pixels], const size_t* offsets) const {
    OPFIT_UNROLL
    for (size_t p = 0; p < Panels; ++p) output_.write(sums[p], offsets, channel_ + p * lanes);
  }

 private:
  FloatOutput output_;
  size_t channel_;
};

template <size_t Panels>
class ByteResults {
 public:
  ByteResults(const ConvolutionJob& job, size_t channel)
      : output_(job, channel), bias_(static_cast<const int32_t*>(job.bias) + channel) {}

  OPFIT_INLINE void write(const F32 (&sums)[Panels][tile_pixels], const size_t* offsets) const {
    OPFIT_UNROLL
    for (size_t first = 0; first < tile_pixels; first += quad / Panels) {
      I32 whole[quad];
      OPFIT_UNROLL
      for (size_t i = 0; i < quad; ++i)
        whole[i] = truncate(sums[i % Panels][first + i / Panels]) + load<I32>(bias_ + i % Panels * lanes);
      output_.write(whole, offsets + first);
    }
  }

 private:
  ByteOutput<Panels> output_;
  const int32_t* bias_;
};

template <template <size_t> class Results>
void any_window(const ConvolutionJob& job) {
  const auto* panel = static_cast<const float*>(job.panels);
  for (size_t channel = 0; channel < job.channels; channel += lanes, panel += job.panel_pitch) {
    const Results<1> results(job, channel);
    for (size_t first = 0; first < job.pixels; first += tile_pixels) {
      const float* inputs[tile_pixels];
      size_t offsets[tile_pixels];
      OPFIT_UNROLL
      for (size_t i = 0; i < tile_pixels; ++i) {
        const size_t pixel = min(first + i, job.pixels - 1);
        inputs[i] = static_cast<const float*>(job.input) + job.input_offsets[pixel] + channel;
        offsets[i] = job.output_offsets[pixel];
      }
      F32 sums[1][tile_pixels] = {};
      for (size_t tap = 0; tap < job.runs; ++tap) {
        const F32 weight = load<F32>(panel + tap * lanes);
        OPFIT_UNROLL
        for (size_t i = 0; i < tile_pixels; ++i)
          sums[0][i] = multiply_add(load<F32>(inputs[i] + job.run_offsets[tap]), weight, sums[0][i]);
      }
      results.write(sums, offsets);
    }
  }
}

// A non-zero `Pitch` is the pixel stride at compile time, which makes every address a constant offset.
template <size_t Size, size_t Step, size_t Pitch, size_t Panels>
[[gnu::noinline]] void square_panels(const ConvolutionJob& job, size_t channel) {
  const ByteResults<Panels> results(job, channel);
  const size_t row_pitch = job.run_offsets[Size], pixel_pitch = Pitch != 0 ? Pitch : job.pixel_pitch;
  constexpr size_t panel_pitch = (Size * Size + 1) * lanes;
  const float* const panels = static_cast<const float*>(job.panels) + channel / lanes * panel_pitch;
  const float* input = static_cast<const float*>(job.input) + channel;
  const size_t columns = job.columns;  // Copies, which no store can alias.
  const size_t *offsets = job.output_offsets, *const end = offsets + job.pixels;
  for (const size_t* starts = job.input_offsets; offsets != end; offsets += columns, starts += columns) {
    for (size_t next = 0; next < columns; next += tile_pixels) {
      const size_t column = min(next, columns - tile_pixels);
      const float* corner = input + starts[column];
      F32 sums[Panels][tile_pixels];
      depthwise_tile<Size, Step>(panels, sums, [=](size_t p, size_t y, size_t x) OPFIT_LAMBDA {
        return corner + y * row_pitch + x * pixel_pitch + p * lanes;
      });
      results.write(sums, offsets + column);
    }
  }
}

template <size_t Size, size_t Step>
void square_window(const ConvolutionJob& job) {
  size_t channel = 0;
  for (; channel + lanes < job.channels; channel += 2 * lanes) {
    if (job.pixel_pitch == depthwise_slice) {
      square_panels<Size, Step, depthwise_slice, 2>(job, channel);
    } else {
      square_panels<Size, Step, 0, 2>(job, channel);
    }
  }
  if (channel < job.channels) square_panels<Size, Step, 0, 1>(job, channel);
}

}  // namespace

void depthwise_float(const ConvolutionJob& job) { any_window<FloatResults>(job); }

void depthwise_bytes(const ConvolutionJob& job) {
  const auto is = [&](size_t size, size_t step) {
    return job.columns >= tile_pixels && job.adjacent_taps == size && job.runs == size * size &&
           job.column_step == step;
  };
  if (is(3, 1)) return square_window<3, 1>(job);
  if (is(3, 2)) return square_window<3, 2>(job);
  if (is(5, 1)) return square_window<5, 1>(job);
  if (is(5, 2)) return square_window<5, 2>(job);
  any_window<ByteResults>(job);
}

}  // namespace opfit::kernels::OPFIT_ISA
