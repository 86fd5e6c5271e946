// The walk over an image that Winograd's transforms share.
#pragma once

#include "kernels/convolution/vector_kernels.hpp"
#include "kernels/cpu/vector/simd.hpp"

namespace opfit::kernels::OPFIT_ISA {

struct WinogradTile {
  const WinogradTiles& tiles;
  int64_t top;
  int64_t left;

  OPFIT_INLINE bool holds(int64_t y, int64_t x) const {
    return static_cast<uint64_t>(top + y) < static_cast<uint64_t>(tiles.height) &&
           static_cast<uint64_t>(left + x) < static_cast<uint64_t>(tiles.width);
  }
  OPFIT_INLINE size_t offset(int64_t y, int64_t x) const {
    return ((top + y) * tiles.width + left + x) * tiles.pixel_pitch;
  }
};

// Calls f<whether the tile is wholly inside the image>(tile, channel, its transform) for every `Width` channels of
// every tile. Tiles have `Side` pixels on a side and lie `Step` apart. With `Overlaps`, the last channels move back to
// fit.
template <class T, int64_t Side, int64_t Step, size_t Width, bool Overlaps = true, class F>
OPFIT_INLINE void for_each_tile(const WinogradTiles& tiles, const F& f) {
  size_t row = tiles.first / tiles.across, column = tiles.first % tiles.across;
  for (size_t i = 0; i < tiles.count; ++i) {
    const WinogradTile tile{tiles, static_cast<int64_t>(row) * Step - tiles.top,
                            static_cast<int64_t>(column) * Step - tiles.left};
    const bool is_inside = tile.holds(0, 0) && tile.holds(Side - 1, Side - 1);
    for (size_t next = 0; next < tiles.channels; next += Width) {
      const size_t channel = Overlaps ? min(next, tiles.channels - Width) : next;
      T* const transformed = static_cast<T*>(tiles.transformed) + i * tiles.tile_pitch + channel;
      if (is_inside) {
        f.template operator()<true>(tile, channel, transformed);
      } else {
        f.template operator()<false>(tile, channel, transformed);
      }
    }
    if (++column == tiles.across) {
      column = 0;
      ++row;
    }
  }
}

}  // namespace opfit::kernels::OPFIT_ISA
