#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/cpu/thread_pool.hpp"
#include "kernels/movement/vector_kernels.hpp"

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
  StridedCopy(size_t element_size, std::span<const int64_t> sizes, const StridedView& from, const StridedView& to,
              const MovementKernels* vector = nullptr);

  void operator()(const std::byte* from, std::byte* to) const;
  void operator()(const std::byte* from, std::byte* to, ThreadPool& pool) const;

 private:
  CopyAxis take_innermost();
  // Copies the box from `axis` inward, with `share` indices along the axis that is split among threads.
  void copy_from_axis(size_t axis, int64_t share, const std::byte* from, std::byte* to) const;

  std::vector<CopyAxis> axes_;  // the last two make a plane
  size_t shared_axis_ = 0;
  int64_t unit_;  // bytes that are contiguous on both sides
  int64_t units_ = 1;
  int64_t from_offset_ = 0;
  int64_t to_offset_ = 0;
  void (*copy_plane_)(const PlaneJob&) = nullptr;  // null for an empty box
};

}  // namespace opfit::kernels
