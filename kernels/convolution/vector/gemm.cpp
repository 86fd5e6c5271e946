// Convolution as a matrix product.
#include "kernels/convolution/vector/byte_output.hpp"
#include "kernels/convolution/vector/entries.hpp"
#include "kernels/convolution/vector/float_output.hpp"
#include "kernels/convolution/vector/tiles.hpp"

namespace opfit::kernels::OPFIT_ISA {
namespace {

class FloatTiles {
 public:
  using Dot = FloatDot;
  static constexpr bool has_triple = true;

  explicit FloatTiles(const Strip& strip) : strip_(strip), output_(strip.job) {}

  template <size_t Height, size_t Panels, bool Streams>
  [[gnu::noinline]] void run(size_t channel) const {
    const void* panels = panel_of<Dot>(strip_.job, channel);
    cover_rows<Dot, Height, Panels, Streams>(strip_, channel, [&]<size_t Rows>(size_t row, auto& ahead) OPFIT_LAMBDA {
      F32 sums[Panels][Rows];
      OPFIT_UNROLL
      for (size_t p = 0; p < Panels; ++p) fill(sums[p], F32{});
      multiply<Dot>(strip_, row, panels, sums, ahead);
      OPFIT_UNROLL
      for (size_t p = 0; p < Panels; ++p) output_.write(sums[p], strip_.output_offsets + row, channel + p * lanes);
    });
  }

 private:
  Strip strip_;
  FloatOutput output_;
};

class ByteTiles {
 public:
  using Dot = ByteDot;
  static constexpr bool has_triple = false;  // Without a dot product it needs one register more.

  explicit ByteTiles(const Strip& strip) : strip_(strip) {
    if (strip.job.zero_point_panel) find_excess();
  }

  // Each tile's sums pass through memory, which leaves all registers to the multiplication. They are scaled at once, so
  // that the CPU overlaps that with the next tile.
  template <size_t Height, size_t Panels, bool Streams>
  [[gnu::noinline]] void run(size_t channel) const {
    const ConvolutionJob& job = strip_.job;
    const int32_t* bias = static_cast<const int32_t*>(job.bias) + channel;
    const void* panels = panel_of<Dot>(job, channel);
    const bool is_final = job.requantize.scaling == Scaling::none && channel + Panels * lanes <= job.channels;
    int32_t* const raw = static_cast<int32_t*>(job.output) + channel;
    const ByteOutput<Panels> output(job, channel);
    cover_rows<Dot, Height, Panels, Streams>(strip_, channel, [&]<size_t Rows>(size_t row, auto& ahead) OPFIT_LAMBDA {
      constexpr size_t group = ByteOutput<Panels>::pixels, height = Rows > group ? Rows : group;
      I32 values[height * Panels];
      const size_t* const offsets = strip_.output_offsets + row;
      add_up<Rows, Panels>(row, panels, bias, ahead, is_final ? raw : nullptr, values);
      if (is_final) return;
      // A tile of too few rows repeats its last. The pixels that it spoils so come later.
      for (size_t i = Rows * Panels; i < height * Panels; ++i) values[i] = values[i - Panels];
      output.template write<height / group>(values, offsets);
      if constexpr (height % group != 0) output.write(&values[(height - group) * Panels], offsets + height - group);
    });
  }

 private:
  // The sums go to `output`, or without one to `values`.
  template <size_t Rows, size_t Panels, class Ahead>
  [[gnu::noinline]] void add_up(size_t row, const void* panels, const int32_t* bias, Ahead& lookahead, int32_t* output,
                                I32* values) const {
    I32 sums[Panels][Rows];
    OPFIT_UNROLL
    for (size_t p = 0; p < Panels; ++p) fill(sums[p], load<I32>(bias + p * lanes));
    if (sizeof(Dot::Weight) == 1 && strip_.job.zero_point_panel) {
      OPFIT_UNROLL
      for (size_t r = 0; r < Rows; ++r) {
        OPFIT_UNROLL
        for (size_t p = 0; p < Panels; ++p) sums[p][r] -= excess_[row + r];
      }
    }
    Ahead ahead = lookahead;
    multiply<Dot>(strip_, row, panels, sums, ahead);
    lookahead = ahead;
    OPFIT_UNROLL
    for (size_t r = 0; r < Rows; ++r) {
      int32_t* const to =
          output ? output + strip_.output_offsets[row + r] : reinterpret_cast<int32_t*>(values + r * Panels);
      OPFIT_UNROLL
      for (size_t p = 0; p < Panels; ++p) store(to + p * lanes, sums[p][r]);
    }
  }

  [[gnu::noinline]] void find_excess() {
    cover_rows<Dot, tile_rows(1), 1, false>(strip_, 0, [&]<size_t Rows>(size_t row, auto& ahead) OPFIT_LAMBDA {
      I32 sums[1][Rows];
      fill(sums[0], I32{});
      multiply<Dot>(strip_, row, strip_.job.zero_point_panel, sums, ahead);
      OPFIT_UNROLL
      for (size_t r = 0; r < Rows; ++r) excess_[row + r] = sums[0][r][0];
    });
  }

  Strip strip_;
  int32_t excess_[longest_strip];  // What the weights' zero point adds to each pixel's sums.
};

}  // namespace

void gemm_float(const ConvolutionJob& job) { multiply_in_strips<FloatTiles>(job); }
void gemm_bytes(const ConvolutionJob& job) { multiply_in_strips<ByteTiles>(job); }

}  // namespace opfit::kernels::OPFIT_ISA
