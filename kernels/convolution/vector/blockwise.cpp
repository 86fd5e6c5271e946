// Each block's integer sums are scaled and added to float totals, in the order of LiteRT's kernel.
#include "kernels/convolution/vector/entries.hpp"
#include "kernels/cpu/vector/simd.hpp"

namespace opfit::kernels::OPFIT_ISA {
namespace {

constexpr size_t blockwise_rows = registers * 3 / 16;  // Sums and totals take three quarters of the registers.

template <size_t Rows>
OPFIT_INLINE void finish_blockwise(const BlockwiseJob& job, size_t row, const std::byte* terms,
                                   const F32 (&totals)[blockwise_panels][Rows]) {
  OPFIT_UNROLL
  for (size_t p = 0; p < blockwise_panels; ++p) {
    if (p * lanes >= job.channels) return;
    const F32 unit_sums = load<F32>(terms + p * sizeof(F32)), bias = load<F32>(job.bias + p * lanes);
    OPFIT_UNROLL
    for (size_t r = 0; r < Rows; ++r) {
      const F32 sum = (totals[p][r] - job.zero_points[row + r] * unit_sums) * job.scales[row + r] + bias;
      const F32 result = clamp(sum, splat<F32>(job.clamp.min), splat<F32>(job.clamp.max));
      float* const to = job.output + (row + r) * job.output_pitch + p * lanes;
      if (const size_t count = job.channels - p * lanes; count >= lanes) {
        store(to, result);
      } else {
        store_first(to, result, count * sizeof(float));
      }
    }
  }
}

// From the float16 in the high half of each lane.
OPFIT_INLINE F32 widen_scales(I32 halves) {
  return as<F32>(halves >> 3 & static_cast<int32_t>(0x8FFFE000)) * float16_rebias;
}

// Adds the products of `block_unit` inputs.
template <size_t Rows>
OPFIT_INLINE void add_unit(const int8_t* input, size_t depth, const std::byte* weights, const std::byte*& ahead,
                           size_t ahead_step, I32 (&sums)[blockwise_panels][Rows]) {
  NibbleDot::Sum parts[blockwise_panels][Rows];
  OPFIT_UNROLL
  for (size_t r = 0; r < Rows; ++r) {
    parts[0][r] = NibbleDot::start(sums[0][r]);
    parts[1][r] = NibbleDot::start(sums[1][r]);
  }
  OPFIT_UNROLL
  for (size_t step = 0; step < block_unit / 4; ++step) {
    const I32 both = load<I32>(weights + step * sizeof(I32));
    const I32 first = both & 0x0F0F0F0F, second = both >> 4 & 0x0F0F0F0F;
    __builtin_prefetch(ahead += ahead_step, 0, 2);
    OPFIT_UNROLL
    for (size_t r = 0; r < Rows; ++r) {
      const I32 x = splat<I32>(load<int32_t>(input + r * depth + 4 * step));
      parts[0][r] = NibbleDot::add(parts[0][r], x, first);
      parts[1][r] = NibbleDot::add(parts[1][r], x, second);
    }
  }
  OPFIT_UNROLL
  for (size_t r = 0; r < Rows; ++r) {
    sums[0][r] = NibbleDot::finish(sums[0][r], parts[0][r]);
    sums[1][r] = NibbleDot::finish(sums[1][r], parts[1][r]);
  }
}

// While it works, it fetches the memory from `ahead` on, `ahead_step` bytes for each step of its own.
template <size_t Rows>
[[gnu::noinline]] const std::byte* blockwise_tile(const BlockwiseJob& job, size_t row, size_t rows,
                                                  const std::byte* ahead, size_t ahead_step) {
  if constexpr (Rows > 1) {
    if (rows < Rows) return blockwise_tile<Rows - 1>(job, row, rows, ahead, ahead_step);
  }
  const size_t block = job.block, blocks = job.blocks, depth = blocks * block;
  const int8_t* input = job.input + row * depth;
  const int32_t* starts = job.starts + row * blocks;
  const std::byte* weights = job.weights;
  F32 totals[blockwise_panels][Rows];
  OPFIT_UNROLL
  for (auto& panel : totals) fill(panel, F32{});
  for (const int8_t* const end = input + depth; input != end; weights += sizeof(I32), ++starts) {
    I32 sums[blockwise_panels][Rows];
    OPFIT_UNROLL
    for (size_t r = 0; r < Rows; ++r) sums[0][r] = sums[1][r] = splat<I32>(starts[r * blocks]);
    const int8_t* const block_end = input + block;
    do {
      add_unit(input, depth, weights, ahead, ahead_step, sums);
      weights += block_unit / 4 * sizeof(I32);
      input += block_unit;
    } while (input != block_end);
    const I32 halves = load<I32>(weights);
    const F32 scales[blockwise_panels]{widen_scales(halves << 16), widen_scales(halves)};
    OPFIT_UNROLL
    for (size_t p = 0; p < blockwise_panels; ++p) {
      OPFIT_UNROLL
      for (size_t r = 0; r < Rows; ++r) totals[p][r] += __builtin_convertvector(sums[p][r], F32) * scales[p];
    }
  }
  finish_blockwise(job, row, weights, totals);
  return ahead;
}

}  // namespace

void gemm_blockwise(const BlockwiseJob& job) {
  const size_t tiles = (job.rows + blockwise_rows - 1) / blockwise_rows, steps = job.blocks * job.block / 4;
  const size_t bytes = (steps + job.blocks + blockwise_panels) * sizeof(I32);
  const std::byte* ahead = job.weights + bytes;
  for (size_t tile = 0, row = 0; tile < tiles; ++tile) {
    const size_t rows = (job.rows - row) / (tiles - tile);
    ahead = blockwise_tile<blockwise_rows>(job, row, rows, ahead, bytes / (tiles * steps) + 1);
    row += rows;
  }
}

}  // namespace opfit::kernels::OPFIT_ISA
