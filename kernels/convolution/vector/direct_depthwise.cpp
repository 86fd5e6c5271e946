// Float depthwise convolution that reads its input in place. A tile's pixels lie a dilation apart, so that their
// windows overlap.
#include "kernels/convolution/vector/depthwise_tile.hpp"
#include "kernels/convolution/vector/entries.hpp"

namespace opfit::kernels::OPFIT_ISA {
namespace {

template <size_t Size, size_t Step>
class DirectRow {
 public:
  explicit DirectRow(const DirectDepthwiseJob& job)
      : job_(job),
        min_(splat<F32>(job.clamp.min)),
        max_(splat<F32>(job.clamp.max)),
        pitch_(job.x.dilation * job.channels) {}

  OPFIT_INLINE void run() const {
    const int64_t dilation = job_.x.dilation, columns = job_.columns;
    bool rows_inside = true;
    for (size_t y = 0; y < Size; ++y) rows_inside &= job_.rows[y] != nullptr;
    for (int64_t start = 0; start < columns; start += int64_t{tile_pixels} * dilation) {
      for (int64_t column = start; column < min(start + dilation, columns); ++column) {
        const int64_t left = column * int64_t{Step} - job_.x.before;
        if (rows_inside && left >= 0 && left + int64_t{span - 1} * dilation < job_.x.input &&
            has(column, tile_pixels - 1)) {
          inside(column, left);
        } else {
          at_border(column, left);
        }
      }
    }
  }

 private:
  static constexpr size_t span = (tile_pixels - 1) * Step + Size;

  OPFIT_INLINE bool has(int64_t column, size_t pixel) const {
    return column + static_cast<int64_t>(pixel) * job_.x.dilation < job_.columns;
  }

  OPFIT_INLINE void inside(int64_t column, int64_t left) const {
    const size_t corner = left * job_.channels;
    const float* rows[Size];
    for (size_t y = 0; y < Size; ++y) rows[y] = job_.rows[y] + corner;
    convolve(column, tile_pixels, [&rows, pitch = pitch_](size_t y, size_t x) { return rows[y] + x * pitch; });
  }

  [[gnu::noinline]] void at_border(int64_t column, int64_t left) const {
    const float* inputs[Size][span];
    for (size_t x = 0; x < span; ++x) {
      const int64_t source = left + static_cast<int64_t>(x) * job_.x.dilation;
      const bool held = source >= 0 && source < job_.x.input;
      OPFIT_UNROLL
      for (size_t y = 0; y < Size; ++y) {
        inputs[y][x] = held && job_.rows[y] ? job_.rows[y] + source * job_.channels : job_.zeros;
      }
    }
    size_t pixels = tile_pixels;
    while (!has(column, pixels - 1)) --pixels;
    convolve(column, pixels, [&](size_t y, size_t x) { return inputs[y][x]; });
  }

  template <class Input>
  OPFIT_INLINE void convolve(int64_t column, size_t pixels, const Input& input) const {
    float* const output = job_.output + column * job_.channels;
    const float* panel = job_.panels;
    const size_t channels = job_.channels, pitch = pitch_;  // Copies, which no store can alias.
    const F32 low = min_, high = max_;
    const auto run = [&]<size_t Panels>(size_t channel) OPFIT_LAMBDA {
      F32 sums[Panels][tile_pixels];
      depthwise_tile<Size, Step>(
          panel, sums, [&](size_t p, size_t y, size_t x) OPFIT_LAMBDA { return input(y, x) + channel + p * lanes; });
      OPFIT_UNROLL
      for (size_t p = 0; p < Panels; ++p, panel += (Size * Size + 1) * lanes) {
        const F32 bias = load<F32>(panel + Size * Size * lanes);
        // Pixels past the row's end land on the last real one, which is stored after them.
        OPFIT_UNROLL
        for (size_t i = tile_pixels; i > 0; --i)
          store(output + (min(i, pixels) - 1) * pitch + channel + p * lanes, clamp(sums[p][i - 1] + bias, low, high));
      }
    };
    size_t next = 0;
    for (; next + 2 * lanes <= channels; next += 2 * lanes) run.template operator()<2>(next);
    for (; next < channels; next += lanes) run.template operator()<1>(min(next, channels - lanes));
  }

  const DirectDepthwiseJob& job_;
  F32 min_;
  F32 max_;
  size_t pitch_;
};

template <size_t Size, size_t Step>
[[gnu::noinline]] void direct_row(const DirectDepthwiseJob& job) {
  DirectRow<Size, Step>(job).run();
}

}  // namespace

void direct_depthwise(const DirectDepthwiseJob& job) {
  if (job.x.size == 3) return job.x.stride == 1 ? direct_row<3, 1>(job) : direct_row<3, 2>(job);
  return job.x.stride == 1 ? direct_row<5, 1>(job) : direct_row<5, 2>(job);
}

}  // namespace opfit::kernels::OPFIT_ISA
