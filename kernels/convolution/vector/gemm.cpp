// Convolution as a matrix product, in tiles of pixels by panels whose sums stay in registers.
#include "kernels/convolution/vector/entries.hpp"
#include "kernels/convolution/vector/output.hpp"

namespace opfit::kernels::OPFIT_ISA {
namespace {

constexpr size_t widest_tile = registers / 8;  // In panels.
constexpr size_t single_row_tile = 4;          // One pixel needs a wide tile to hide the multiply-add latency.

constexpr size_t tile_rows(size_t panels) { return panels == widest_tile ? 6 : panels < widest_tile ? 8 : 4; }

// Up to `strip_pixels` pixels of a job, which are multiplied by every panel while their input is in the cache.
struct Strip {
  const ConvolutionJob& job;
  size_t pixels;
  const size_t* input_offsets;  // Both have `strip_pixels` entries: a tile that overhangs repeats the last pixel.
  const size_t* output_offsets;
};

// Every sum takes its products in the same order whatever the tile, so the way work is split cannot change a result.
template <class Dot, size_t Rows, size_t Panels>
OPFIT_INLINE void multiply(const Strip& strip, size_t row, const void* panels,
                           typename Dot::Sum (&sums)[Panels][Rows]) {
  const ConvolutionJob& job = strip.job;
  const typename Dot::Input* inputs[Rows];
  OPFIT_UNROLL
  for (size_t r = 0; r < Rows; ++r) {
    inputs[r] = static_cast<const typename Dot::Input*>(job.input) + strip.input_offsets[row + r];
    OPFIT_UNROLL
    for (size_t p = 0; p < Panels; ++p) sums[p][r] = typename Dot::Sum{};
  }
  const auto* weight = static_cast<const typename Dot::Weight*>(panels);
  const size_t pitch = job.panel_pitch;
  size_t run = 0;
  do {
    size_t i = job.run_offsets[run];
    const size_t end = i + job.run_length;
    do {
      decltype(Dot::weights(weight)) weights[Panels];
      OPFIT_UNROLL
      for (size_t p = 0; p < Panels; ++p) weights[p] = Dot::weights(weight + p * pitch);
      OPFIT_UNROLL
      for (size_t r = 0; r < Rows; ++r) {
        const auto x = Dot::inputs(inputs[r] + i);
        OPFIT_UNROLL
        for (size_t p = 0; p < Panels; ++p) sums[p][r] = Dot::add(sums[p][r], x, weights[p]);
      }
      weight += lanes * Dot::depth;
      i += Dot::depth;
    } while (i != end);
  } while (++run != job.runs);
}

template <class Dot>
const void* panel_of(const ConvolutionJob& job, size_t channel) {
  return static_cast<const typename Dot::Weight*>(job.panels) + channel / lanes * job.panel_pitch;
}

class FloatTiles {
 public:
  static constexpr bool has_triple = true;

  explicit FloatTiles(const Strip& strip) : strip_(strip), output_(strip.job) {}

  template <size_t Rows, size_t Panels>
  [[gnu::noinline]] void run(size_t channel) const {
    const void* panels = panel_of<FloatDot>(strip_.job, channel);
    for (size_t row = 0; row < strip_.pixels; row += Rows) {
      F32 sums[Panels][Rows];
      multiply<FloatDot>(strip_, row, panels, sums);
      OPFIT_UNROLL
      for (size_t p = 0; p < Panels; ++p) output_.write(sums[p], strip_.output_offsets + row, channel + p * lanes);
    }
  }

 private:
  Strip strip_;
  FloatOutput output_;
};

// Sums pass through memory, which leaves all registers to the multiplication and needs only one copy of the scaling.
class ByteTiles {
 public:
  static constexpr bool has_triple = false;  // Without a dot product it needs one register more.

  explicit ByteTiles(const Strip& strip) : strip_(strip), output_(strip.job) {
    if (!strip.job.zero_point_panel) return;
    add_up<tile_rows(1), 1>(strip.job.zero_point_panel);
    for (size_t row = 0; row < strip.pixels; ++row) excess_[row] = sums_[0][row];
  }

  template <size_t Rows, size_t Panels>
  void run(size_t channel) {
    add_up<Rows, Panels>(panel_of<ByteDot>(strip_.job, channel));
    write(channel, Panels);
  }

 private:
  template <size_t Rows, size_t Panels>
  [[gnu::noinline]] void add_up(const void* panels) {
    for (size_t row = 0; row < strip_.pixels; row += Rows) {
      I32 sums[Panels][Rows];
      multiply<ByteDot>(strip_, row, panels, sums);
      OPFIT_UNROLL
      for (size_t p = 0; p < Panels; ++p) {
        OPFIT_UNROLL
        for (size_t r = 0; r < Rows; ++r) sums_[p][row + r] = sums[p][r];
      }
    }
  }

  [[gnu::noinline]] void write(size_t channel, size_t panels) {
    const ByteOutput output = output_;  // A copy, which no store of a byte can alias.
    const size_t pixels = strip_.pixels;
    const size_t* offsets = strip_.output_offsets;
    const bool has_excess = sizeof(ByteDot::Weight) == 1 && strip_.job.zero_point_panel;
    for (size_t p = 0; p < panels; ++p) {
      I32* sums = sums_[p];
      for (size_t row = 0; has_excess && row < pixels; ++row) sums[row] -= excess_[row];
      for (size_t row = pixels; row % quad != 0; ++row) sums[row] = sums[row - 1];
    }
    for (size_t row = 0; row < pixels; row += quad) {
      for (size_t p = 0; p < panels; ++p) output.write(&sums_[p][row], offsets + row, channel + p * lanes);
    }
  }

  Strip strip_;
  ByteOutput output_;
  I32 sums_[single_row_tile][strip_pixels];
  I32 excess_[strip_pixels];  // What the weights' zero point adds to each pixel's sums.
};

// Covers the channels from `channel` on with tiles of `Panels`, and what is left with narrower ones.
template <size_t Panels, bool SingleRow, class Tiles>
void cover(Tiles& tiles, size_t channel, size_t channels) {
  for (; channel + (Panels - 1) * lanes < channels; channel += Panels * lanes) {
    tiles.template run<SingleRow ? 1 : tile_rows(Panels), Panels>(channel);
  }
  if constexpr (Panels > 1) cover<Panels / 2, SingleRow>(tiles, channel, channels);
}

// A tile of one panel loads more than it multiplies, so three panels that are left over make a tile of their own.
template <class Tiles>
void cover_strip(Tiles& tiles, size_t channels) {
  if constexpr (Tiles::has_triple) {
    const size_t panels = (channels + lanes - 1) / lanes;
    if (panels >= 3 && (panels - 3) % widest_tile == 0) {
      const size_t triple = (panels - 3) * lanes;
      cover<widest_tile, false>(tiles, 0, triple);
      return tiles.template run<tile_rows(3), 3>(triple);
    }
  }
  cover<widest_tile, false>(tiles, 0, channels);
}

const size_t* repeat_last(const size_t* offsets, size_t count, size_t (&filled)[strip_pixels]) {
  for (size_t i = 0; i < strip_pixels; ++i) filled[i] = offsets[min(i, count - 1)];
  return filled;
}

template <class Tiles>
void gemm(const ConvolutionJob& job) {
  for (size_t first = 0; first < job.pixels; first += strip_pixels) {
    Strip strip{job, min(strip_pixels, job.pixels - first), job.input_offsets + first, job.output_offsets + first};
    size_t input_offsets[strip_pixels], output_offsets[strip_pixels];
    if (strip.pixels < strip_pixels) {
      strip.input_offsets = repeat_last(strip.input_offsets, strip.pixels, input_offsets);
      strip.output_offsets = repeat_last(strip.output_offsets, strip.pixels, output_offsets);
    }
    Tiles tiles(strip);
    if (strip.pixels <= 2) {
      cover<single_row_tile, true>(tiles, 0, job.channels);
    } else {
      cover_strip(tiles, job.channels);
    }
  }
}

}  // namespace

void gemm_float(const ConvolutionJob& job) { gemm<FloatTiles>(job); }
void gemm_bytes(const ConvolutionJob& job) { gemm<ByteTiles>(job); }

}  // namespace opfit::kernels::OPFIT_ISA
