// Products of one vector with rows that are read too seldom to be worth packing.
#include "kernels/cpu/vector/rows.hpp"
#include "kernels/elementwise/vector/entries.hpp"

namespace opfit::kernels::OPFIT_ISA {
namespace {

// The hardware does not follow rows that lie far apart.
constexpr size_t rows_ahead = 12;

template <size_t Vectors>
OPFIT_INLINE void mix_columns(const float* weights, const SpacedRows& rows, size_t first, float* sum) {
  F32 sums[Vectors]{};
  for (size_t row = 0; row < rows.count; ++row) {
    const float* const values = rows.data + row * rows.pitch + first;
    const size_t ahead = min(rows_ahead, rows.count - 1 - row) * rows.pitch;
    OPFIT_UNROLL
    for (size_t v = 0; v < Vectors; ++v) {
      __builtin_prefetch(values + ahead + v * lanes);
      sums[v] += load<F32>(values + v * lanes) * weights[row];
    }
  }
  OPFIT_UNROLL
  for (size_t v = 0; v < Vectors; ++v) store(sum + first + v * lanes, sums[v]);
}

}  // namespace

void dot_rows(const float* vector, const SpacedRows& rows, float* products) {
  for (size_t row = 0; row < rows.count; ++row) {
    const float* const values = rows.data + row * rows.pitch;
    const size_t ahead = min(rows_ahead, rows.count - 1 - row) * rows.pitch;
    F32 sum{};
    for (size_t i = 0; i < rows.depth; i += lanes) {
      __builtin_prefetch(values + ahead + i);
      sum += load<F32>(values + i) * load<F32>(vector + i);
    }
    products[row] = fold_lanes(sum, sum_of);
  }
}

void mix_rows(const float* weights, const SpacedRows& rows, float* sum) {
  size_t first = 0;
  for (; first + 4 * lanes <= rows.depth; first += 4 * lanes) mix_columns<4>(weights, rows, first, sum);
  for (; first < rows.depth; first += lanes) mix_columns<1>(weights, rows, first, sum);
}

}  // namespace opfit::kernels::OPFIT_ISA
