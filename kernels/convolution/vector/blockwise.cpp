// Each block's integer sums are scaled and added to float totals, in the order of LiteRT's kernel.
#include "kernels/convolution/vector/entries.hpp"
#include "kernels/cpu/vector/simd.hpp"

namespace opfit::kernels::OPFIT_ISA {
namespace {

constexpr size_t blockwise_rows = registers * 3 / 16;  // Sums and totals take three quarters of the registers.
constexpr size_t blockwise_vector_bytes = blockwise_panels * sizeof(F32);
constexpr size_t blockwise_step_bytes = blockwise_panels * lanes * ByteDot::depth * sizeof(ByteDot::Weight);

template <size_t Rows>
OPFIT_INLINE void finish_blockwise(const BlockwiseJob& job, size_t row, const std::byte* terms,
                                   const F32 (&totals)[blockwise_panels][Rows]) {
  OPFIT_UNROLL
  for (size_t p = 0; p < blockwise_panels; ++p) {
    if (p * lanes >= job.channels) return;
    const F32 unit_sums = load<F32>(terms + p * sizeof(F32)),
              bias = load<F32>(terms + blockwise_vector_bytes + p * sizeof(F32));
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

// While it works, it fetches the memory from `ahead` on, `ahead_step` bytes for each step of its own.
template <size_t Rows>
[[gnu::noinline]] const std::byte* blockwise_tile(const BlockwiseJob& job, size_t row, size_t rows,
                                                  const std::byte* ahead, size_t ahead_step) {
  if constexpr (Rows > 1) {
    if (rows < Rows) return blockwise_tile<Rows - 1>(job, row, rows, ahead, ahead_step);
  }
  const size_t block = job.block, depth = job.blocks * block;
  const auto* input = static_cast<const ByteDot::Input*>(job.input) + row * depth;
  const std::byte* weights = job.weights;
  F32 totals[blockwise_panels][Rows];
  OPFIT_UNROLL
  for (auto& panel : totals) fill(panel, F32{});
  for (const auto* const end = input + depth; input != end; weights += blockwise_vector_bytes) {
    I32 sums[blockwise_panels][Rows];
    OPFIT_UNROLL
    for (size_t p = 0; p < blockwise_panels; ++p) fill(sums[p], load<I32>(weights + p * sizeof(I32)));
    weights += blockwise_vector_bytes;
    const auto* const block_end = input + block;
    do {
      const auto* step = reinterpret_cast<const ByteDot::Weight*>(weights);
      const auto first = ByteDot::weights(step), second = ByteDot::weights(step + lanes * ByteDot::depth);
      __builtin_prefetch(ahead += ahead_step, 0, 2);
      OPFIT_UNROLL
      for (size_t r = 0; r < Rows; ++r) {
        const auto x = ByteDot::inputs(input + r * depth);
        sums[0][r] = ByteDot::add(sums[0][r], x, first);
        sums[1][r] = ByteDot::add(sums[1][r], x, second);
      }
      weights += blockwise_step_bytes;
      input += ByteDot::depth;
    } while (input != block_end);
    OPFIT_UNROLL
    for (size_t p = 0; p < blockwise_panels; ++p) {
      const F32 scale = load<F32>(weights + p * sizeof(F32));
      OPFIT_UNROLL
      for (size_t r = 0; r < Rows; ++r) totals[p][r] += __builtin_convertvector(sums[p][r], F32) * scale;
    }
  }
  finish_blockwise(job, row, weights, totals);
  return ahead;
}

}  // namespace

void gemm_blockwise(const BlockwiseJob& job) {
  const size_t tiles = (job.rows + blockwise_rows - 1) / blockwise_rows,
               steps = job.blocks * job.block / ByteDot::depth;
  const size_t bytes = steps * blockwise_step_bytes + 2 * (job.blocks + 1) * blockwise_vector_bytes;
  const std::byte* ahead = job.weights + bytes;
  for (size_t tile = 0, row = 0; tile < tiles; ++tile) {
    const size_t rows = (job.rows - row) / (tiles - tile);
    ahead = blockwise_tile<blockwise_rows>(job, row, rows, ahead, bytes / (tiles * steps) + 1);
    row += rows;
  }
}

}  // namespace opfit::kernels::OPFIT_ISA
