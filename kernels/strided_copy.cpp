#include "kernels/strided_copy.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace opfit::kernels {
namespace {

using CopyAxis = StridedCopy::Axis;

// Few enough lines of the source and the destination that all stay in the first-level cache.
constexpr int64_t transposed_tile_side = 32;

template <int64_t Unit>
void copy_units(CopyAxis rows, CopyAxis columns, int64_t /*unit*/, const std::byte* from, std::byte* to) {
  for (int64_t row = 0; row < rows.size; ++row) {
    const std::byte* in = from + row * rows.from;
    std::byte* out = to + row * rows.to;
    if (columns.from == 0 && columns.to == Unit) {
      std::array<std::byte, Unit> value;
      std::memcpy(value.data(), in, Unit);
      for (int64_t i = 0; i < columns.size; ++i) std::memcpy(out + i * Unit, value.data(), Unit);
    } else {
#pragma GCC unroll 4
      for (int64_t i = 0; i < columns.size; ++i) std::memcpy(out + i * columns.to, in + i * columns.from, Unit);
    }
  }
}

void copy_runs(CopyAxis rows, CopyAxis columns, int64_t unit, const std::byte* from, std::byte* to) {
  for (int64_t row = 0; row < rows.size; ++row)
    for (int64_t i = 0; i < columns.size; ++i)
      std::memcpy(to + row * rows.to + i * columns.to, from + row * rows.from + i * columns.from, unit);
}

auto* plane_copier(int64_t unit) {
  switch (unit) {
    case 1:
      return copy_units<1>;
    case 2:
      return copy_units<2>;
    case 4:
      return copy_units<4>;
    case 8:
      return copy_units<8>;
    case 16:
      return copy_units<16>;
    default:
      return copy_runs;
  }
}

}  // namespace

StridedCopy::StridedCopy(size_t element_size, std::span<const int64_t> sizes, const StridedView& from,
                         const StridedView& to)
    : unit_(static_cast<int64_t>(element_size)) {
  if (std::ranges::count(sizes, 0) > 0) return;
  from_offset_ = from.offset * unit_;
  to_offset_ = to.offset * unit_;
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] == 1) continue;
    Axis axis{sizes[i], from.strides[i] * unit_, to.strides[i] * unit_};
    if (!outer_.empty() && outer_.back().from == axis.from * axis.size && outer_.back().to == axis.to * axis.size)
      axis.size *= take_innermost().size;
    outer_.push_back(axis);
  }
  if (!outer_.empty() && outer_.back().from == unit_ && outer_.back().to == unit_) unit_ *= take_innermost().size;
  columns_ = take_innermost();

  // If the source is contiguous along another axis, that one and the innermost are walked together, in tiles.
  const auto contiguous = std::ranges::find(outer_, unit_, &Axis::from);
  is_transposition_ = contiguous != outer_.end() && columns_.from != 0;
  if (is_transposition_) std::rotate(contiguous, contiguous + 1, outer_.end());
  rows_ = take_innermost();
  if (is_transposition_ && columns_.size < std::min(rows_.size, transposed_tile_side / 4)) std::swap(rows_, columns_);
  copy_plane_ = plane_copier(unit_);
}

void StridedCopy::operator()(const std::byte* from, std::byte* to) const {
  if (copy_plane_ != nullptr) copy_from_axis(0, from + from_offset_, to + to_offset_);
}

StridedCopy::Axis StridedCopy::take_innermost() {
  if (outer_.empty()) return {};
  const Axis axis = outer_.back();
  outer_.pop_back();
  return axis;
}

// Every outer axis has at least two elements, which keeps the recursion shallow.
void StridedCopy::copy_from_axis(size_t axis, const std::byte* from, std::byte* to) const {
  if (axis < outer_.size()) {
    const Axis& along = outer_[axis];
    for (int64_t i = 0; i < along.size; ++i) copy_from_axis(axis + 1, from + i * along.from, to + i * along.to);
  } else if (is_transposition_) {
    copy_tiles(from, to);
  } else {
    copy_plane_(rows_, columns_, unit_, from, to);
  }
}

void StridedCopy::copy_tiles(const std::byte* from, std::byte* to) const {
  const auto tile_of = [](const Axis& axis, int64_t first) {
    return Axis{std::min(transposed_tile_side, axis.size - first), axis.from, axis.to};
  };
  for (int64_t row = 0; row < rows_.size; row += transposed_tile_side)
    for (int64_t column = 0; column < columns_.size; column += transposed_tile_side)
      copy_plane_(tile_of(rows_, row), tile_of(columns_, column), unit_,
                  from + row * rows_.from + column * columns_.from, to + row * rows_.to + column * columns_.to);
}

}  // namespace opfit::kernels
