// Float depthwise convolution that reads its input in place. It walks along a few rows with one vector of channels,
// whose weights stay in registers. Each input is loaded once, and added to the sums of every window that covers it.
#include "kernels/convolution/vector/entries.hpp"
#include "kernels/cpu/vector/simd.hpp"

namespace opfit::kernels::OPFIT_ISA {
namespace {

template <size_t Size, size_t Step, size_t Rows>
class DirectRows {
 public:
  OPFIT_INLINE DirectRows(const DirectDepthwiseJob& job, const float* panel)
      : bias_(load<F32>(panel + Size * Size * lanes)) {
    OPFIT_UNROLL
    for (size_t i = 0; i < Size * Size; ++i) weights_[i / Size][i % Size] = load<F32>(panel + i * lanes);
    OPFIT_UNROLL
    for (size_t y = 0; y < height; ++y) rows_[y] = job.rows[y];
  }

  // The pixels from `first` on that lie a dilation apart.
  OPFIT_INLINE void walk(const DirectDepthwiseJob& job, size_t channel, int64_t first) {
    // Copies, which no store can alias.
    const F32 low = splat<F32>(job.clamp.min), high = splat<F32>(job.clamp.max);
    const int64_t dilation = job.x.dilation, columns = job.columns;
    const size_t pitch = dilation * job.channels, row_length = job.x.input * job.channels, row_pitch = job.row_pitch;
    float* const output = job.output + channel;
    size_t input = (first * Step - job.x.before) * job.channels + channel;  // It wraps around in the padding.
    OPFIT_UNROLL
    for (auto& sums : sums_) fill(sums, bias_);
    for (int64_t column = first - int64_t{open - 1} * dilation; column < columns; column += dilation) {
      if (input < row_length) [[likely]]
        add_column<0>(input);
      input += pitch;
      if (column >= 0) [[likely]] {
        OPFIT_UNROLL
        for (size_t r = 0; r < Rows; ++r)
          store(output + r * row_pitch + column * job.channels, clamp(sums_[open - 1][r], low, high));
      }
      if constexpr (Step == 2) {
        if (input < row_length) [[likely]]
          add_column<1>(input);
        input += pitch;
      }
      OPFIT_UNROLL
      for (size_t i = 0; i < open * Rows; ++i) {
        const size_t window = open - 1 - i / Rows;
        sums_[window][i % Rows] = window == 0 ? bias_ : sums_[window - 1][i % Rows];
      }
    }
  }

 private:
  static constexpr size_t height = (Rows - 1) * Step + Size;
  static constexpr size_t open = (Size - 1) / Step + 1;  // Windows in a row that cover one input.

  // `First` is the column's place in the newest window.
  template <size_t First>
  OPFIT_INLINE void add_column(size_t offset) {
    OPFIT_UNROLL
    for (size_t y = 0; y < height; ++y) {
      const F32 value = in_register(load<F32>(rows_[y] + offset));
      OPFIT_UNROLL
      for (size_t r = 0; r < Rows; ++r) {
        if (y < r * Step || y >= r * Step + Size) continue;
        OPFIT_UNROLL
        for (size_t x = First; x < Size; x += Step)
          sums_[x / Step][r] = multiply_add(value, weights_[y - r * Step][x], sums_[x / Step][r]);
      }
    }
  }

  F32 bias_;
  F32 weights_[Size][Size];
  const float* rows_[height];
  F32 sums_[open][Rows];  // The newest window first.
};

template <size_t Size, size_t Step, size_t Rows>
[[gnu::noinline]] void direct_rows(const DirectDepthwiseJob& given) {
  if constexpr (Rows > 1)
    if (given.count < Rows) return direct_rows<Size, Step, Rows - 1>(given);
  const DirectDepthwiseJob job = given;
  const float* panel = job.panels;
  for (size_t next = 0; next < job.channels; next += lanes, panel += (Size * Size + 1) * lanes) {
    DirectRows<Size, Step, Rows> rows(job, panel);
    for (int64_t first = 0; first < min(job.x.dilation, job.columns); ++first)
      rows.walk(job, min(next, job.channels - lanes), first);
  }
}

}  // namespace

void direct_depthwise(const DirectDepthwiseJob& job) {
  constexpr size_t small = direct_rows_at_once(3, registers), large = direct_rows_at_once(5, registers);
  if (job.x.size == 3) return job.x.stride == 1 ? direct_rows<3, 1, small>(job) : direct_rows<3, 2, small>(job);
  return job.x.stride == 1 ? direct_rows<5, 1, large>(job) : direct_rows<5, 2, large>(job);
}

}  // namespace opfit::kernels::OPFIT_ISA
