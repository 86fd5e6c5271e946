#include <utility>

#include "kernels/cpu/vector/types.hpp"
#include "kernels/movement/vector/entries.hpp"

namespace opfit::kernels::OPFIT_ISA {
namespace {

template <class T>
constexpr int64_t bytes_of = sizeof(T);  // Signed, as strides are.

// Interleaves the lower (Half = 0) or upper halves of each group of `Side` lanes.
template <size_t Side, size_t Half, class V, size_t... Lane>
OPFIT_INLINE V zip_groups(V a, V b, std::index_sequence<Lane...>) {
  return __builtin_shufflevector(
      a, b, (Lane / Side * Side + Half * Side / 2 + Lane % Side / 2 + Lane % 2 * sizeof...(Lane))...);
}

template <class V, size_t... Lane>
OPFIT_INLINE auto side_by_side(V a, V b, std::index_sequence<Lane...>) {
  return __builtin_shufflevector(a, b, Lane...);
}

// Transposes one or two squares at once. Each stays within 16 bytes of the registers, where shuffles are cheap.
template <class T, size_t Side, size_t Squares>
OPFIT_INLINE void transpose_tile(const std::byte* from, int64_t from_pitch, std::byte* to, int64_t to_pitch) {
  using Line = Vector<T, Side>;
  using V = Vector<T, Side * Squares>;
  constexpr std::make_index_sequence<Side * Squares> all;
  constexpr int64_t side = Side;
  V lines[Side];
  OPFIT_UNROLL
  for (int64_t i = 0; i < side; ++i) {
    const Line first = load<Line>(from + i * from_pitch);
    if constexpr (Squares == 1) {
      lines[i] = first;
    } else {
      lines[i] = side_by_side(first, load<Line>(from + (side + i) * from_pitch), all);
    }
  }
  constexpr int rounds = __builtin_ctz(Side);
  OPFIT_UNROLL
  for (int round = 0; round < rounds; ++round) {
    V zipped[Side];
    OPFIT_UNROLL
    for (size_t i = 0; i < Side / 2; ++i) {
      zipped[2 * i] = zip_groups<Side, 0>(lines[i], lines[i + Side / 2], all);
      zipped[2 * i + 1] = zip_groups<Side, 1>(lines[i], lines[i + Side / 2], all);
    }
    OPFIT_UNROLL
    for (size_t i = 0; i < Side; ++i) lines[i] = zipped[i];
  }
  OPFIT_UNROLL
  for (int64_t i = 0; i < side; ++i) store(to + i * to_pitch, lines[i]);
}

// The last tile along each axis overlaps the one before. A band of columns keeps the source's lines in the cache.
template <class T, size_t Side, size_t Squares>
void transpose_in_tiles(const PlaneJob& job) {
  constexpr int64_t height = Side, width = Side * Squares, band = 64;
  const auto [rows, columns, unit, from, to] = job;
  for (int64_t first = 0; first < columns.size; first += band) {
    const int64_t end = min(first + band, columns.size);
    for (int64_t next_row = 0; next_row < rows.size; next_row += height) {
      const int64_t row = min(next_row, rows.size - height);
      for (int64_t next = first; next < end; next += width) {
        const int64_t column = min(next, columns.size - width);
        transpose_tile<T, Side, Squares>(from + row * bytes_of<T> + column * columns.from, columns.from,
                                         to + row * rows.to + column * bytes_of<T>, rows.to);
      }
    }
  }
}

// Convert between interleaved and planar layouts of a few channels. Compilers vectorise both well.
template <class T, int64_t Channels>
void split_channels(const std::byte* __restrict from, std::byte* __restrict to, int64_t pitch, int64_t pixels) {
  for (int64_t c = 0; c < Channels; ++c)
    for (int64_t i = 0; i < pixels; ++i)
      store(to + c * pitch + i * bytes_of<T>, load<T>(from + (i * Channels + c) * bytes_of<T>));
}

template <class T, int64_t Channels>
void join_channels(const std::byte* __restrict from, std::byte* __restrict to, int64_t pitch, int64_t pixels) {
  for (int64_t i = 0; i < pixels; ++i)
    for (int64_t c = 0; c < Channels; ++c)
      store(to + (i * Channels + c) * bytes_of<T>, load<T>(from + c * pitch + i * bytes_of<T>));
}

template <class T, int64_t Channels = 2>
void transpose_narrow(const PlaneJob& job) {
  const auto [rows, columns, unit, from, to] = job;
  if (rows.size == Channels && columns.from == Channels * unit)
    return split_channels<T, Channels>(from, to, rows.to, columns.size);
  if (columns.size == Channels && rows.to == Channels * unit)
    return join_channels<T, Channels>(from, to, columns.from, rows.size);
  if constexpr (Channels < (sizeof(T) == 1 ? 4 : 3)) {
    transpose_narrow<T, Channels + 1>(job);
  } else {
    for (int64_t row = 0; row < rows.size; ++row)
      for (int64_t i = 0; i < columns.size; ++i)
        store(to + row * rows.to + i * bytes_of<T>, load<T>(from + row * bytes_of<T> + i * columns.from));
  }
}

template <class T>
void transpose_units(const PlaneJob& job) {
  constexpr int64_t side = 16 / sizeof(T);
  const int64_t shorter = min(job.rows.size, job.columns.size);
  if constexpr (OPFIT_VECTOR_BYTES >= 32) {
    if (shorter >= side && job.columns.size >= 2 * side) return transpose_in_tiles<T, side, 2>(job);
  }
  if (shorter >= side) return transpose_in_tiles<T, side, 1>(job);
  if constexpr (side > 4) {
    if (shorter >= side / 2) return transpose_in_tiles<T, side / 2, 1>(job);
  }
  transpose_narrow<T>(job);
}

}  // namespace

void transpose_plane(const PlaneJob& job) {
  if (job.unit == 1) return transpose_units<uint8_t>(job);
  if (job.unit == 2) return transpose_units<uint16_t>(job);
  transpose_units<uint32_t>(job);
}

}  // namespace opfit::kernels::OPFIT_ISA
