#pragma once

#include <cstddef>
#include <new>
#include <vector>

namespace opfit::kernels {

constexpr size_t divide_up(size_t n, size_t unit) { return (n + unit - 1) / unit; }
constexpr size_t round_up(size_t n, size_t unit) { return divide_up(n, unit) * unit; }

inline constexpr size_t cache_line = 64;

void* allocate_cache_lines(size_t bytes);

template <class T>
struct CacheLineAllocator {
  using value_type = T;  // NOLINT(readability-identifier-naming): the standard's name

  static T* allocate(size_t count) { return static_cast<T*>(allocate_cache_lines(count * sizeof(T))); }
  static void deallocate(T* values, size_t /*count*/) { ::operator delete (values, std::align_val_t{cache_line}); }
  bool operator==(const CacheLineAllocator&) const = default;
};

// A load that straddles two cache lines takes twice as long.
template <class T>
using AlignedVector = std::vector<T, CacheLineAllocator<T>>;

// Zeroed bytes that start on a cache line.
class AlignedBuffer {
 public:
  static constexpr size_t alignment = cache_line;

  AlignedBuffer() = default;
  explicit AlignedBuffer(size_t bytes) : lines_(divide_up(bytes, alignment)) {}

  std::byte* data() { return reinterpret_cast<std::byte*>(lines_.data()); }
  const std::byte* data() const { return reinterpret_cast<const std::byte*>(lines_.data()); }

 private:
  struct alignas(alignment) Line {
    std::byte bytes[alignment];
  };
  AlignedVector<Line> lines_;
};

}  // namespace opfit::kernels
