#pragma once

#include <cstddef>

#include "runtime/budget.hpp"

namespace opfit::runtime {

inline constexpr size_t alignment = 64;

// Aligned memory that grows on demand and is charged to a budget.
class Buffer {
 public:
  Buffer() = default;
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { release(); }

  // Room for at least `bytes`, never null. Growing loses the contents. Going over the budget is an Error.
  std::byte* reserve(size_t bytes, MemoryBudget& budget);
  size_t capacity() const { return reservation_.bytes(); }

 private:
  void release();

  std::byte* data_ = nullptr;
  Reservation reservation_;
};

}  // namespace opfit::runtime
