// The AMX intrinsics that the kernels use, for registers of the full size.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace opfit::emulated {

inline constexpr size_t tile_rows = 16, tile_row_bytes = 64;
inline thread_local uint8_t tiles[8][tile_rows][tile_row_bytes];

inline void load_tile(int tile, const void* from, size_t pitch) {
  for (size_t row = 0; row < tile_rows; ++row)
    std::memcpy(tiles[tile][row], static_cast<const uint8_t*>(from) + row * pitch, tile_row_bytes);
}

inline void store_tile(int tile, void* to, size_t pitch) {
  for (size_t row = 0; row < tile_rows; ++row)
    std::memcpy(static_cast<uint8_t*>(to) + row * pitch, tiles[tile][row], tile_row_bytes);
}

inline void add_tile_product(int sum_tile, int unsigned_tile, int signed_tile) {
  for (size_t row = 0; row < tile_rows; ++row) {
    uint32_t sums[tile_row_bytes / 4];
    std::memcpy(sums, tiles[sum_tile][row], sizeof sums);
    for (size_t k = 0; k < tile_row_bytes; ++k) {
      for (size_t column = 0; column < tile_row_bytes / 4; ++column)
        sums[column] +=
            tiles[unsigned_tile][row][k] * static_cast<int8_t>(tiles[signed_tile][k / 4][4 * column + k % 4]);
    }
    std::memcpy(tiles[sum_tile][row], sums, sizeof sums);
  }
}

inline void configure_tiles(const void* /*configuration*/ = nullptr) { std::memset(tiles, 0, sizeof tiles); }

}  // namespace opfit::emulated

#define _tile_loadconfig opfit::emulated::configure_tiles
#define _tile_release opfit::emulated::configure_tiles
#define _tile_loadd opfit::emulated::load_tile
#define _tile_stored opfit::emulated::store_tile
#define _tile_dpbusd opfit::emulated::add_tile_product
