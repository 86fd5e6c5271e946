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

// Sums pass through memory, which leaves all registers to the multiplication and needs only one copy of the scaling.
class ByteTiles {
 public:
  using Dot = ByteDot;
  static constexpr bool has_triple = false;  // Without a dot product it needs one register more.

  explicit ByteTiles(const Strip& strip) : strip_(strip) {
    if (!strip.job.zero_point_panel) return;
    const int32_t zeros[lanes]{};
    add_up<tile_rows(1), 1, false>(strip.job.zero_point_panel, zeros, 0, nullptr);
    for (size_t row = 0; row < strip.pixels; ++row) excess_[row] = sums_[row][0];
  }

  template <size_t Height, size_t Panels, bool Streams>
  void run(size_t channel) {
    const int32_t* bias = static_cast<const int32_t*>(strip_.job.bias) + channel;
    const ConvolutionJob& job = strip_.job;
    const bool is_final =
        job.requantize.scaling == Scaling::none && !job.zero_point_panel && channel + Panels * lanes <= job.channels;
    add_up<Height, Panels, Streams>(panel_of<Dot>(job, channel), bias, channel,
                                    is_final ? static_cast<int32_t*>(job.output) + channel : nullptr);
    if (!is_final) write<Panels>(channel);
  }

 private:
  // The sums go to `output`, or without one to `sums_`.
  template <size_t Height, size_t Panels, bool Streams>
  [[gnu::noinline]] void add_up(const void* panels, const int32_t* bias, size_t channel, int32_t* output) {
    cover_rows<Dot, Height, Panels, Streams>(strip_, channel, [&]<size_t Rows>(size_t row, auto& ahead) OPFIT_LAMBDA {
      I32 sums[Panels][Rows];
      OPFIT_UNROLL
      for (size_t p = 0; p < Panels; ++p) fill(sums[p], load<I32>(bias + p * lanes));
      multiply<Dot>(strip_, row, panels, sums, ahead);
      OPFIT_UNROLL
      for (size_t r = 0; r < Rows; ++r) {
        int32_t* const to =
            output ? output + strip_.output_offsets[row + r] : reinterpret_cast<int32_t*>(&sums_[(row + r) * Panels]);
        OPFIT_UNROLL
        for (size_t p = 0; p < Panels; ++p) store(to + p * lanes, sums[p][r]);
      }
    });
  }

  template <size_t Panels>
  [[gnu::noinline]] void write(size_t channel) {
    constexpr size_t group = ByteOutput<Panels>::pixels;
    if (sizeof(Dot::Weight) == 1 && strip_.job.zero_point_panel)
      for (size_t i = 0; i < strip_.pixels * Panels; ++i) sums_[i] -= excess_[i / Panels];
    for (size_t i = strip_.pixels * Panels; i < quad; ++i) sums_[i] = sums_[i - Panels];
    const ByteOutput<Panels> output(strip_.job, channel);
    const size_t* offsets = strip_.output_offsets;
    const size_t last = max(strip_.pixels, group) - group;
    for (size_t next = 0; next < last + group; next += group) {
      const size_t row = min(next, last);
      output.write(&sums_[row * Panels], offsets + row);
    }
  }

  Strip strip_;
  I32 sums_[longest_strip * widest_tile];
  int32_t excess_[longest_strip];  // What the weights' zero point adds to each pixel's sums.
};

}  // namespace

void gemm_float(const ConvolutionJob& job) { multiply_in_strips<FloatTiles>(job); }
void gemm_bytes(const ConvolutionJob& job) { multiply_in_strips<ByteTiles>(job); }

}  // namespace opfit::kernels::OPFIT_ISA
