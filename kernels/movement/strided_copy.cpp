#include "kernels/movement/strided_copy.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace opfit::kernels {
namespace {

// Small enough that a tile's source and destination lines stay in the L1 cache.
constexpr int64_t transposed_tile_side = 32;

template <int64_t Unit>
void copy_units(const PlaneJob& job) {
  const auto [rows, columns, unit, from, to] = job;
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

void copy_runs(const PlaneJob& job) {
  const auto [rows, columns, unit, from, to] = job;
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

void copy_tiles(const PlaneJob& job) {
  auto [rows, columns, unit, from, to] = job;
  if (columns.size < std::min(rows.size, transposed_tile_side / 4)) std::swap(rows, columns);
  const auto tile_of = [](const CopyAxis& axis, int64_t first) {
    return CopyAxis{std::min(transposed_tile_side, axis.size - first), axis.from, axis.to};
  };
  auto* copy_tile = plane_copier(unit);
  for (int64_t row = 0; row < rows.size; row += transposed_tile_side)
    for (int64_t column = 0; column < columns.size; column += transposed_tile_side)
      copy_tile({tile_of(rows, row), tile_of(columns, column), unit, from + row * rows.from + column * columns.from,
                 to + row * rows.to + column * columns.to});
}

// Null if the portable code is as good.
auto vector_copier(const MovementKernels& kernels, CopyAxis rows, CopyAxis columns, int64_t unit)
    -> void (*)(const PlaneJob&) {
  constexpr int64_t longest_short_run = 512;
  const bool is_word = unit == 1 || unit == 2 || unit == 4 || unit == 8;
  if (!is_word) return unit <= longest_short_run ? kernels.copy_runs : nullptr;
  if (columns.to != unit) return nullptr;
  if (columns.from == 0) return kernels.fill;
  return rows.from == unit && unit <= 4 ? kernels.transpose : nullptr;
}

// The outermost axis that divides evenly enough. For a transposed plane it is the longer side, the pixels.
size_t axis_to_share(const std::vector<CopyAxis>& axes, bool is_transposition) {
  constexpr int64_t long_enough = 16;
  const auto end = axes.end() - (is_transposition ? 2 : 0);
  const auto found = std::find_if(axes.begin(), end, [](const CopyAxis& axis) { return axis.size >= long_enough; });
  return (found != end ? found : std::ranges::max_element(axes, {}, &CopyAxis::size)) - axes.begin();
}

}  // namespace

StridedCopy::StridedCopy(size_t element_size, std::span<const int64_t> sizes, const StridedView& from,
                         const StridedView& to, const MovementKernels* vector)
    : unit_(static_cast<int64_t>(element_size)) {
  if (std::ranges::count(sizes, 0) > 0) return;
  from_offset_ = from.offset * unit_;
  to_offset_ = to.offset * unit_;
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] == 1) continue;
    CopyAxis axis{sizes[i], from.strides[i] * unit_, to.strides[i] * unit_};
    if (!axes_.empty() && axes_.back().from == axis.from * axis.size && axes_.back().to == axis.to * axis.size)
      axis.size *= take_innermost().size;
    axes_.push_back(axis);
  }
  if (!axes_.empty() && axes_.back().from == unit_ && axes_.back().to == unit_) unit_ *= take_innermost().size;
  CopyAxis columns = take_innermost();

  // If the source is contiguous along another axis, that one and the innermost are walked together, in tiles.
  const auto contiguous = std::ranges::find(axes_, unit_, &CopyAxis::from);
  const bool is_transposition = contiguous != axes_.end() && columns.from != 0;
  if (is_transposition) std::rotate(contiguous, contiguous + 1, axes_.end());
  CopyAxis rows = take_innermost();
  if (rows.to == unit_ && columns.from == unit_) std::swap(rows, columns);
  axes_.push_back(rows);
  axes_.push_back(columns);
  for (const CopyAxis& axis : axes_) units_ *= axis.size;
  shared_axis_ = axis_to_share(axes_, rows.from == unit_);
  if (vector != nullptr) copy_plane_ = vector_copier(*vector, rows, columns, unit_);
  if (copy_plane_ == nullptr) copy_plane_ = is_transposition ? copy_tiles : plane_copier(unit_);
}

void StridedCopy::operator()(const std::byte* from, std::byte* to) const {
  if (copy_plane_ != nullptr) copy_from_axis(0, axes_[shared_axis_].size, from + from_offset_, to + to_offset_);
}

void StridedCopy::operator()(const std::byte* from, std::byte* to, ThreadPool& pool) const {
  if (copy_plane_ == nullptr) return;
  constexpr size_t bytes_per_step = 8, page = 4096;
  from += from_offset_;
  to += to_offset_;
  if (units_ == 1) {
    const size_t bytes = unit_;
    pool.run_ranges(divide_up(bytes, page), page / bytes_per_step, [&](size_t begin, size_t end, int) {
      std::memcpy(to + begin * page, from + begin * page, std::min(end * page, bytes) - begin * page);
    });
    return;
  }
  const CopyAxis& shared = axes_[shared_axis_];
  pool.run_ranges(shared.size, units_ / shared.size * unit_ / bytes_per_step, [&](int64_t begin, int64_t end, int) {
    copy_from_axis(0, end - begin, from + begin * shared.from, to + begin * shared.to);
  });
}

CopyAxis StridedCopy::take_innermost() {
  if (axes_.empty()) return {};
  const CopyAxis axis = axes_.back();
  axes_.pop_back();
  return axis;
}

// Every outer axis has at least two elements, which keeps the recursion shallow.
void StridedCopy::copy_from_axis(size_t axis, int64_t share, const std::byte* from, std::byte* to) const {
  const auto part_of = [&](size_t i) {
    return CopyAxis{i == shared_axis_ ? share : axes_[i].size, axes_[i].from, axes_[i].to};
  };
  const CopyAxis along = part_of(axis);
  if (axis + 2 == axes_.size()) return copy_plane_({along, part_of(axis + 1), unit_, from, to});
  for (int64_t i = 0; i < along.size; ++i) copy_from_axis(axis + 1, share, from + i * along.from, to + i * along.to);
}

}  // namespace opfit::kernels
