// Convolution as a matrix product.
#include "kernels/convolution/vector/byte_sums.hpp"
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
    if (!strip.job.zero_point_panel) return;
    const int32_t zeros[lanes]{};
    add_up<tile_rows(1), 1, false>(strip.job.zero_point_panel, zeros, 0, nullptr);
    sums_.keep_as_excess(strip.pixels);
  }

  template <size_t Height, size_t Panels, bool Streams>
  void run(size_t channel) {
    const int32_t* bias = static_cast<const int32_t*>(strip_.job.bias) + channel;
    const ConvolutionJob& job = strip_.job;
    const bool is_final =
        job.requantize.scaling == Scaling::none && !job.zero_point_panel && channel + Panels * lanes <= job.channels;
    add_up<Height, Panels, Streams>(panel_of<Dot>(job, channel), bias, channel,
                                    is_final ? static_cast<int32_t*>(job.output) + channel : nullptr);
    if (!is_final) sums_.write<Panels>(strip_, channel);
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
        int32_t* const to = output ? output + strip_.output_offsets[row + r]
                                   : reinterpret_cast<int32_t*>(&sums_.values[(row + r) * Panels]);
        OPFIT_UNROLL
        for (size_t p = 0; p < Panels; ++p) store(to + p * lanes, sums[p][r]);
      }
    });
  }

  Strip strip_;
  ByteSums sums_;
};

}  // namespace

void gemm_float(const ConvolutionJob& job) { multiply_in_strips<FloatTiles>(job); }
void gemm_bytes(const ConvolutionJob& job) { multiply_in_strips<ByteTiles>(job); }

}  // namespace opfit::kernels::OPFIT_ISA
