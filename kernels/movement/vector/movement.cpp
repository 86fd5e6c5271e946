#include "kernels/cpu/vector/types.hpp"
#include "kernels/movement/vector/entries.hpp"

namespace opfit::kernels::OPFIT_ISA {
namespace {

template <size_t Bytes>
struct Piece {
  static constexpr size_t bytes = Bytes;
};

// Calls `f` with the widest piece that a run of `bytes` fills. A run is then whole pieces, of which the last overlaps
// the one before.
template <size_t Narrowest, size_t Bytes = OPFIT_VECTOR_BYTES, class F>
OPFIT_INLINE void with_widest_piece(size_t bytes, const F& f) {
  if constexpr (Bytes > Narrowest) {
    if (bytes < Bytes) return with_widest_piece<Narrowest, Bytes / 2>(bytes, f);
  }
  f(Piece<Bytes>{});
}

template <size_t Bytes>
OPFIT_INLINE void copy_in_pieces(std::byte* to, const std::byte* from, size_t bytes) {
  using V = Vector<uint8_t, Bytes>;
  const size_t last = bytes - Bytes;
  for (size_t i = 0; i < last; i += Bytes) store(to + i, load<V>(from + i));
  store(to + last, load<V>(from + last));
}

void copy_short_runs(const PlaneJob& job) {
  with_widest_piece<1>(job.unit, [&]<class P>(P) {
    const auto [rows, columns, unit, from, to] = job;
    for (int64_t row = 0; row < rows.size; ++row)
      for (int64_t i = 0; i < columns.size; ++i)
        copy_in_pieces<P::bytes>(to + row * rows.to + i * columns.to, from + row * rows.from + i * columns.from, unit);
  });
}

template <class T>
void fill_with(const PlaneJob& job) {
  const size_t bytes = job.columns.size * sizeof(T);
  with_widest_piece<sizeof(T)>(bytes, [&]<class P>(P) {
    const auto [rows, columns, unit, from, to] = job;
    const size_t last = bytes - P::bytes;
    for (int64_t row = 0; row < rows.size; ++row) {
      const auto values = splat<Vector<T, P::bytes / sizeof(T)>>(load<T>(from + row * rows.from));
      std::byte* run = to + row * rows.to;
      for (size_t i = 0; i < last; i += P::bytes) store(run + i, values);
      store(run + last, values);
    }
  });
}

void fill_plane(const PlaneJob& job) {
  if (job.unit == 1) return fill_with<uint8_t>(job);
  if (job.unit == 2) return fill_with<uint16_t>(job);
  if (job.unit == 4) return fill_with<uint32_t>(job);
  fill_with<uint64_t>(job);
}

void resize_nearest(const ResizeJob& job, size_t pixel_bytes) {
  with_widest_piece<1>(pixel_bytes, [&]<class P>(P) {
    const auto* from = static_cast<const std::byte*>(job.top);
    auto* to = static_cast<std::byte*>(job.output);
    const size_t bytes = pixel_bytes;
    for (const ResizeSource *x = job.sources, *end = x + job.columns; x != end; ++x, to += bytes)
      copy_in_pieces<P::bytes>(to, from + x->lower * bytes, bytes);
  });
}

}  // namespace

extern constinit const MovementKernels movement_table{.transpose = transpose_plane,
                                                      .fill = fill_plane,
                                                      .copy_runs = copy_short_runs,
                                                      .resize_nearest = resize_nearest,
                                                      .resize_bilinear = resize_bilinear};

}  // namespace opfit::kernels::OPFIT_ISA
