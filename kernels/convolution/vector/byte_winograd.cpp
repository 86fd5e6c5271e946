// The transforms of Winograd's F(2 x 2, 3 x 3) at the points 0, 1, -1 and infinity, in integers.
#include "kernels/convolution/vector/byte_output.hpp"
#include "kernels/convolution/vector/entries.hpp"
#include "kernels/convolution/vector/winograd_tiles.hpp"

namespace opfit::kernels::OPFIT_ISA {

void byte_winograd_input(const WinogradTiles& tiles, const uint8_t* image, uint8_t flip, int16_t zero_point) {
  constexpr int64_t side = byte_winograd_inputs;
  const WinogradTiles own = tiles;  // A copy, which no store can alias.
  const auto transform = [&]<bool Inside>(const WinogradTile& tile, size_t channel, int16_t* to) OPFIT_LAMBDA {
    I16 half_done[side][side];
    OPFIT_UNROLL
    for (int64_t y = 0; y < side; ++y) {
      I16 d[side];
      OPFIT_UNROLL
      for (int64_t x = 0; x < side; ++x)
        d[x] = Inside || tile.holds(y, x) ? widen_to_words(image + tile.offset(y, x) + channel) ^ int16_t { flip }
                                          : splat<I16>(zero_point);
      // The zero point cancels in the differences.
      half_done[0][y] = d[0] - d[2];
      half_done[1][y] = d[1] + d[2] - static_cast<int16_t>(2 * zero_point);
      half_done[2][y] = d[2] - d[1];
      half_done[3][y] = d[3] - d[1];
    }
    OPFIT_UNROLL
    for (int64_t x = 0; x < side; ++x) {
      const I16(&d)[side] = half_done[x];
      const I16 column[side] = {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[3] - d[1]};
      OPFIT_UNROLL
      for (int64_t y = 0; y < side; ++y) store(to + (x * side + y) * own.plane_pitch, column[y]);
    }
  };
  for_each_tile<int16_t, side, byte_winograd_outputs, 2 * lanes>(own, transform);
}

// The weights' transform is doubled along each axis to keep it whole, so the sums come out four times too large.
void byte_winograd_output(const WinogradTiles& tiles, const ConvolutionJob& results) {
  constexpr int64_t side = byte_winograd_inputs;
  const WinogradTiles own = tiles;
  const auto* const bias = static_cast<const int32_t*>(results.bias);
  const auto transform = [&]<bool Inside>(const WinogradTile& tile, size_t channel, const int32_t* from) OPFIT_LAMBDA {
    I32 half_done[2][side];
    OPFIT_UNROLL
    for (int64_t x = 0; x < side; ++x) {
      const auto m = [&](int64_t y) { return load<I32>(from + (x * side + y) * own.plane_pitch); };
      half_done[0][x] = m(0) + m(1) + m(2);
      half_done[1][x] = m(1) - m(2) + m(3);
    }
    I32 sums[quad];
    size_t offsets[quad];
    OPFIT_UNROLL
    for (int64_t i = 0; i < int64_t{quad}; ++i) {
      const I32(&m)[side] = half_done[i / 2];
      const bool is_held = Inside || i == 0 || tile.holds(i / 2, i % 2);  // If not, the first pixel is repeated.
      sums[i] =
          is_held ? ((i % 2 == 0 ? m[0] + m[1] + m[2] : m[1] - m[2] + m[3]) >> 2) + load<I32>(bias + channel) : sums[0];
      offsets[i] = is_held ? tile.offset(i / 2, i % 2) : offsets[0];
    }
    ByteOutput<1>(results, channel).write(sums, offsets);
  };
  for_each_tile<int32_t, byte_winograd_outputs, byte_winograd_outputs, lanes, false>(own, transform);
}

}  // namespace opfit::kernels::OPFIT_ISA
