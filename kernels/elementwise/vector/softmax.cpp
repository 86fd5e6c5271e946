// Softmax, and other functions of whole rows.
#include "kernels/cpu/vector/rows.hpp"
#include "kernels/elementwise/vector/entries.hpp"
#include "kernels/elementwise/vector/functions.hpp"

namespace opfit::kernels::OPFIT_ISA {
namespace {

OPFIT_INLINE float largest_in(const float* row, size_t depth) { return fold_row(row, depth, -__FLT_MAX__, larger_of); }

}  // namespace

// The exponentials of several rows are taken in one run, so that short rows fill vectors too.
void softmax(const float* in, size_t rows, size_t depth, float beta, float* out) {
  constexpr size_t block_elements = 2048;
  const size_t block_rows = block_elements / depth + 1;
  for (size_t first = 0; first < rows; first += block_rows) {
    const size_t begin = first * depth, end = min(first + block_rows, rows) * depth;
    for (size_t at = begin; at < end; at += depth)
      map_row(in + at, depth, out + at,
              [=, largest = largest_in(in + at, depth)](auto x) { return (x - largest) * beta; });
    unary({.kind = Unary::exp}, out + begin, end - begin, out + begin);
    for (size_t at = begin; at < end; at += depth) {
      const float sum = fold_row(out + at, depth, 0, sum_of);
      map_row(out + at, depth, out + at, [=](auto x) { return x / sum; });
    }
  }
}

void sum_rows(const float* in, size_t rows, size_t depth, float* sums) {
  for (size_t row = 0; row < rows; ++row) sums[row] = fold_row(in + row * depth, depth, 0, sum_of);
}

void mean_squares(const float* in, size_t rows, size_t depth, const float* centres, float* means) {
  for (size_t row = 0; row < rows; ++row, in += depth) {
    const float centre = centres != nullptr ? centres[row] : 0;
    F32 sums[4]{};
    size_t i = 0;
    for (; i + 4 * lanes <= depth; i += 4 * lanes) {
      OPFIT_UNROLL
      for (size_t k = 0; k < 4; ++k) {
        const F32 x = load<F32>(in + i + k * lanes) - centre;
        sums[k] = multiply_add(x, x, sums[k]);
      }
    }
    float sum = fold_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]), sum_of);
    for (; i < depth; ++i) sum += (in[i] - centre) * (in[i] - centre);
    means[row] = sum / static_cast<float>(depth);
  }
}

// A row's maximum is a long chain of steps, so all are found before any is needed.
void exponentiate(float* scores, size_t rows, size_t depth, float beta, float* sums) {
  // Smaller terms cannot change the sum, and would make the products that follow subnormal, which is slow.
  constexpr float min_exponent = -64;
  const size_t padded = (depth + lanes - 1) / lanes * lanes;
  for (size_t r = 0; r < rows; ++r) {
    float* const row = scores + r * padded;
    for (size_t i = depth; i < padded; ++i) row[i] = -__builtin_inff();
    sums[r] = largest_in(row, padded);
  }
  const float slope = beta * log2_e;
  for (size_t r = 0; r < rows; ++r, scores += padded) {
    const float largest = sums[r];
    F32 sum{};
    for (size_t i = 0; i < padded; i += lanes) {
      const F32 exponent = (load<F32>(scores + i) - largest) * slope;
      const F32 term = exponent < min_exponent ? F32{} : exp2_of(exponent);
      store(scores + i, term);
      sum += term;
    }
    sums[r] = fold_lanes(sum, sum_of);
  }
}

}  // namespace opfit::kernels::OPFIT_ISA
