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

  template <size_t Height, size_t Panels, bool Streams>
  [[gnu::noinline]] void run(size_t channel) const {
    const ConvolutionJob& job = strip_.job;
    const int32_t* bias = static_cast<const int32_t*>(job.bias) + channel;
    const void* panels = panel_of<Dot>(job, channel);
    ByteOutput<Panels> output(job, channel);
    cover_rows<Dot, Height, Panels, Streams>(strip_, channel, [&]<size_t Rows>(size_t row, auto& ahead) OPFIT_LAMBDA {
      I32 sums[Panels][Rows], by_pixel[Rows * Panels];
      OPFIT_UNROLL
      for (size_t p = 0; p < Panels; ++p) fill(sums[p], load<I32>(bias + p * lanes));
      if (sizeof(Dot::Weight) == 1 && job.zero_point_panel) {
        OPFIT_UNROLL
        for (size_t r = 0; r < Rows; ++r) {
          OPFIT_UNROLL
          for (size_t p = 0; p < Panels; ++p) sums[p][r] -= excess_[row + r];
        }
      }
      multiply<Dot>(strip_, row, panels, sums, ahead);
      OPFIT_UNROLL
      for (size_t i = 0; i < Rows * Panels; ++i) by_pixel[i] = in_register(sums[i % Panels][i / Panels]);
      asm("" : "+m"(output));  // Its vectors wait in memory, or GCC would spill a sum in the inner loop.
      output.write(by_pixel, strip_.output_offsets + row);
    });
  }

 private:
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

void gemm_float(const ConvolutionJob& job) {
  for_each_strip<FloatDot>(job, [](const Strip& strip) { cover_strip<FloatTiles>(strip); });
}
void gemm_bytes(const ConvolutionJob& job) {
  for_each_strip<ByteDot>(job, [](const Strip& strip) { cover_strip<ByteTiles>(strip); });
}

}  // namespace opfit::kernels::OPFIT_ISA
