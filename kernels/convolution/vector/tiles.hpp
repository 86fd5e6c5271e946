// Cuts a matrix product into tiles of pixels by panels, whose sums stay in registers.
#pragma once

#include "kernels/convolution/vector_kernels.hpp"
#include "kernels/cpu/vector/simd.hpp"

namespace opfit::kernels::OPFIT_ISA {

inline constexpr size_t widest_tile = registers / 8;  // In panels.
inline constexpr size_t single_row_tile = 4;          // One pixel needs a wide tile to hide the multiply-add latency.

constexpr size_t tile_rows(size_t panels) { return panels == widest_tile ? 6 : panels < widest_tile ? 8 : 4; }

// Some pixels of a job, which are multiplied by every panel while their input is in the cache.
struct Strip {
  const ConvolutionJob& job;
  size_t pixels;
  const size_t* input_offsets;  // Both have at least `tallest_tile` entries: the last pixel is repeated.
  const size_t* output_offsets;
  bool streams;  // The weights are too large for the cache.
};

// While some tiles work on their panels, they fetch those that follow.
template <bool Streams>
struct Lookahead {
  const char* next = nullptr;
  size_t step = 0;

  OPFIT_INLINE void advance() {
    if constexpr (Streams) __builtin_prefetch(next += step, 0, 2);
  }
};

// Every sum takes its products in the same order whatever the tile, so the way
// work is split cannot change a result.
template <class Dot, size_t Rows, size_t Panels, bool Streams>
OPFIT_INLINE void multiply(const Strip& strip, size_t row, const void* panels, typename Dot::Sum (&sums)[Panels][Rows],
                           Lookahead<Streams>& ahead) {
  const ConvolutionJob& job = strip.job;
  const typename Dot::Input* inputs[Rows];
  OPFIT_UNROLL
  for (size_t r = 0; r < Rows; ++r)
    inputs[r] = static_cast<const typename Dot::Input*>(job.input) + strip.input_offsets[row + r];
  const auto* weight = static_cast<const typename Dot::Weight*>(panels);
  size_t run = 0;
  const size_t end_run = job.runs;
  const size_t pitch = job.panel_pitch;
  constexpr bool is_paired = requires { Dot::last_inputs(nullptr); };
  constexpr size_t weight_step = lanes * Dot::depth / (is_paired ? 2 : 1);
  const size_t length = is_paired ? job.run_length / Dot::depth * Dot::depth : job.run_length;
  do {
    size_t i = job.run_offsets[run];
    const size_t end = i + length;
    if constexpr (requires { Dot::add_many(sums, inputs, i, i, weight, pitch); }) {
      const size_t done = Dot::add_many(sums, inputs, i, job.run_length, weight, pitch);
      weight += done * lanes;
      i += done;
      if (i == end) continue;
    }
    const auto step = [&](const auto& read) OPFIT_LAMBDA {
      decltype(Dot::weights(weight)) weights[Panels];
      OPFIT_UNROLL
      for (size_t p = 0; p < Panels; ++p) weights[p] = Dot::weights(weight + p * pitch);
      ahead.advance();
      OPFIT_UNROLL
      for (size_t r = 0; r < Rows; ++r) {
        const auto x = read(inputs[r] + i);
        OPFIT_UNROLL
        for (size_t p = 0; p < Panels; ++p) sums[p][r] = Dot::add(sums[p][r], x, weights[p]);
      }
      weight += weight_step;
    };
    do {
      step([](const auto* from) OPFIT_LAMBDA { return Dot::inputs(from); });
      i += Dot::depth;
    } while (i != end);
    if constexpr (is_paired)
      if (length != job.run_length) step([](const auto* from) OPFIT_LAMBDA { return Dot::last_inputs(from); });
  } while (++run != end_run);
}

template <class Dot>
const void* panel_of(const ConvolutionJob& job, size_t channel) {
  return static_cast<const typename Dot::Weight*>(job.panels) + channel / lanes * job.panel_pitch;
}

// Calls tile.operator()<Rows>(row, lookahead) to cover the strip. The widest tiles come in two heights, so that no row
// is computed twice. Otherwise the last tile overlaps the one before.
template <class Dot, size_t Rows, size_t Panels, bool Streams, class Tile>
OPFIT_INLINE void cover_rows(const Strip& strip, size_t channel, const Tile& tile) {
  const size_t pixels = strip.pixels, tiles = (pixels + Rows - 1) / Rows;
  Lookahead<Streams> ahead;
  if constexpr (Streams) {
    constexpr size_t step_bytes = Panels * lanes * Dot::depth * sizeof(typename Dot::Weight);
    ahead = {static_cast<const char*>(panel_of<Dot>(strip.job, channel + Panels * lanes)),
             (step_bytes + tiles - 1) / tiles};
  }
  if constexpr (Rows > 1 && Panels == widest_tile) {
    constexpr size_t lower = Rows - 1;
    size_t row = 0;
    for (size_t tall = lower * tiles; tall < pixels; ++tall, row += Rows) tile.template operator()<Rows>(row, ahead);
    for (; row < pixels; row += lower) tile.template operator()<lower>(min(row, max(pixels, lower) - lower), ahead);
  } else {
    for (size_t row = 0; row < pixels; row += Rows)
      tile.template operator()<Rows>(min(row, max(pixels, Rows) - Rows), ahead);
  }
}

// Covers the channels from `channel` on with tiles of `Panels`, and what is left with narrower ones.
template <size_t Panels, bool SingleRow, class Tiles>
OPFIT_INLINE void cover(Tiles& tiles, bool streams, size_t channel, size_t channels) {
  constexpr size_t rows = SingleRow ? 1 : tile_rows(Panels);
  for (; channel + (Panels - 1) * lanes < channels; channel += Panels * lanes) {
    if constexpr (Panels == widest_tile && !SingleRow) {
      if (streams) {
        tiles.template run<rows, Panels, true>(channel);
        continue;
      }
    }
    tiles.template run<rows, Panels, false>(channel);
  }
  if constexpr (Panels > 1) cover<Panels / 2, SingleRow>(tiles, streams, channel, channels);
}

// A tile of one panel loads more than it multiplies, so three panels that are left over make a tile of their own.
template <class Tiles>
OPFIT_INLINE void cover_strip(const Strip& strip) {
  Tiles tiles(strip);
  const size_t channels = strip.job.channels;
  if (strip.pixels <= 2) return cover<single_row_tile, true>(tiles, false, 0, channels);
  if constexpr (Tiles::has_triple) {
    const size_t panels = (channels + lanes - 1) / lanes;
    if (panels >= 3 && (panels - 3) % widest_tile == 0) {
      const size_t triple = (panels - 3) * lanes;
      cover<widest_tile, false>(tiles, strip.streams, 0, triple);
      return tiles.template run<tile_rows(3), 3, false>(triple);
    }
  }
  cover<widest_tile, false>(tiles, strip.streams, 0, channels);
}

inline const size_t* repeat_last(const size_t* offsets, size_t count, size_t (&filled)[tallest_tile]) {
  for (size_t i = 0; i < tallest_tile; ++i) filled[i] = offsets[min(i, count - 1)];
  return filled;
}

// Each strip reads all the weights, so large weights get long strips. So do light layers, for which starting a strip
// is much of the work. A short remainder joins the last strip.
template <class Dot, class Function>
OPFIT_INLINE void for_each_strip(const ConvolutionJob& job, const Function& function) {
  constexpr size_t cached_bytes = 128 << 10;
  const bool streams = job.channels * job.panel_pitch / lanes * sizeof(typename Dot::Weight) > cached_bytes;
  const bool is_light = job.channels <= 2 * lanes || job.runs * job.run_length * sizeof(typename Dot::Input) <= 192;
  const size_t usual = streams || is_light ? longest_strip - strip_pixels : strip_pixels;
  for (size_t first = 0, pixels = 0; first < job.pixels; first += pixels) {
    pixels = job.pixels - first < usual + strip_pixels ? job.pixels - first : usual;
    Strip strip{job, pixels, job.input_offsets + first, job.output_offsets + first, streams};
    size_t input_offsets[tallest_tile], output_offsets[tallest_tile];
    if (pixels < tallest_tile) {
      strip.input_offsets = repeat_last(strip.input_offsets, pixels, input_offsets);
      strip.output_offsets = repeat_last(strip.output_offsets, pixels, output_offsets);
    }
    function(strip);
  }
}

}  // namespace opfit::kernels::OPFIT_ISA
