#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace opfit::kernels {

// Where the elements of a box lie in an array, counted in elements. Strides may be negative, and a source's may be
// zero.
struct StridedView {
  int64_t offset = 0;
  std::vector<int64_t> strides;
};

// Copies a box of any rank from one view to another. All planning is done on construction; a run allocates nothing.
// Both views have a stride for each size and stay within their arrays. No element is both read and written.
// The arrays need no alignment, and are not touched if the box is empty.
class StridedCopy {
 public:
  StridedCopy(size_t element_size, std::span<const int64_t> sizes, const StridedView& from, const StridedView& to);

  void operator()(const std::byte* from, std::byte* to) const;

  // Strides here are in bytes.
  struct Axis {
    int64_t size = 1;
    int64_t from = 0;
    int64_t to = 0;
  };

 private:
  using CopyPlane = void(Axis rows, Axis columns, int64_t unit, const std::byte* from, std::byte* to);

  Axis take_innermost();
  void copy_from_axis(size_t axis, const std::byte* from, std::byte* to) const;
  void copy_tiles(const std::byte* from, std::byte* to) const;

  std::vector<Axis> outer_;
  Axis rows_;
  Axis columns_;
  int64_t unit_;  // bytes that are contiguous on both sides
  int64_t from_offset_ = 0;
  int64_t to_offset_ = 0;
  bool is_transposition_ = false;
  CopyPlane* copy_plane_ = nullptr;  // null for an empty box
};

}  // namespace opfit::kernels
