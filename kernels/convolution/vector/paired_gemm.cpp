// The matrix product for layers of few channels. A panel has half as many channels, with two lanes for each: one takes
// the even steps of a sum, and one the odd. Fewer lanes are left over, and each input that is loaded feeds more
// products.
#include <utility>

#include "kernels/convolution/vector/byte_output.hpp"
#include "kernels/convolution/vector/entries.hpp"
#include "kernels/convolution/vector/float_output.hpp"
#include "kernels/convolution/vector/tiles.hpp"

#if OPFIT_VECTOR_BYTES == 64
namespace opfit::kernels::OPFIT_ISA {
namespace {

template <class Base>
struct Paired : Base {
  using Input = typename Base::Input;
  using Sum = typename Base::Sum;
  static constexpr size_t depth = 2 * Base::depth;

  OPFIT_INLINE static Sum inputs(const Input* from) { return as<Sum>(splat<U64>(load<uint64_t>(from))); }

  // For a run of odd length. What follows it may be NaN, or past the end.
  OPFIT_INLINE static Sum last_inputs(const Input* from) { return as<Sum>(as<U64>(Base::inputs(from)) & UINT32_MAX); }
};

template <class Sum, size_t... Lane>
OPFIT_INLINE Sum add_pairs(Sum low, Sum high, std::index_sequence<Lane...> /*lanes*/) {
  return __builtin_shufflevector(low, high, (2 * Lane)...) + __builtin_shufflevector(low, high, (2 * Lane + 1)...);
}

// Calls write(row, sums) for each tile of the strip, with whole vectors of channels.
template <class Dot, size_t Halves, class Write>
OPFIT_INLINE void for_each_paired_tile(const Strip& strip, const void* panels, const Write& write) {
  cover_rows<Dot, tallest_tile, 1, false>(strip, 0, [&]<size_t Rows>(size_t row, auto& ahead) OPFIT_LAMBDA {
    typename Dot::Sum halves[Halves][Rows], sums[(Halves + 1) / 2][Rows];
    OPFIT_UNROLL
    for (size_t h = 0; h < Halves; ++h) fill(halves[h], typename Dot::Sum{});
    multiply<Paired<Dot>>(strip, row, panels, halves, ahead);
    OPFIT_UNROLL
    for (size_t r = 0; r < Rows; ++r) {
      OPFIT_UNROLL
      for (size_t h = 0; h < Halves; h += 2)
        sums[h / 2][r] = add_pairs(halves[h][r], halves[min(h + 1, Halves - 1)][r], std::make_index_sequence<lanes>());
    }
    write(row, sums);
  });
}

template <size_t Halves>
[[gnu::noinline]] void float_strip(const Strip& strip) {
  const FloatOutput output(strip.job);
  for_each_paired_tile<FloatDot, Halves>(strip, strip.job.panels, [&](size_t row, const auto& sums) OPFIT_LAMBDA {
    OPFIT_UNROLL
    for (size_t p = 0; 2 * p < Halves; ++p) output.write(sums[p], strip.output_offsets + row, p * lanes);
  });
}

template <size_t Halves>
[[gnu::noinline]] void byte_strip(const Strip& strip) {
  constexpr size_t panels = (Halves + 1) / 2;
  const ConvolutionJob& job = strip.job;
  const bool has_excess = job.zero_point_panel != nullptr;
  int32_t excess[longest_strip];  // What the weights' zero point adds to each pixel's sums.
  if (has_excess) {
    for_each_paired_tile<ByteDot, 1>(strip, job.zero_point_panel, [&](size_t row, const auto& sums) OPFIT_LAMBDA {
      OPFIT_UNROLL
      for (size_t r = 0; r < tallest_tile; ++r) excess[row + r] = sums[0][r][0];
    });
  }
  const ByteOutput<panels> output(job, 0);
  const auto* const bias = static_cast<const int32_t*>(job.bias);
  for_each_paired_tile<ByteDot, Halves>(strip, job.panels, [&](size_t row, const auto& sums) OPFIT_LAMBDA {
    I32 by_pixel[tallest_tile * panels];
    OPFIT_UNROLL
    for (size_t i = 0; i < tallest_tile * panels; ++i) {
      by_pixel[i] = sums[i % panels][i / panels] + load<I32>(bias + i % panels * lanes);
      if (has_excess) by_pixel[i] -= excess[row + i / panels];
    }
    output.write(by_pixel, strip.output_offsets + row);
  });
}

size_t halves_in(const ConvolutionJob& job) { return (2 * job.channels - 1) / lanes + 1; }

}  // namespace

void paired_float(const ConvolutionJob& job) {
  constexpr void (*strips[max_paired_panels])(const Strip&) = {float_strip<1>, float_strip<2>, float_strip<3>};
  for_each_strip<FloatDot>(job, strips[halves_in(job) - 1]);
}

void paired_bytes(const ConvolutionJob& job) {
  constexpr void (*strips[max_paired_panels])(const Strip&) = {byte_strip<1>, byte_strip<2>, byte_strip<3>};
  for_each_strip<ByteDot>(job, strips[halves_in(job) - 1]);
}

}  // namespace opfit::kernels::OPFIT_ISA
#endif
