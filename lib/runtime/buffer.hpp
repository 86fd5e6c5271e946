#pragma once

#include <cstddef>

namespace opfit::runtime {

// Counts the tensor memory of one model against its limit.
struct MemoryBudget {
  size_t limit = 0;
  size_t used = 0;
};

// Aligned memory that grows on demand and is charged to a budget.
class Buffer {
 public:
  Buffer() = default;
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { release(); }

  // Room for at least `bytes`, never null. Growing loses the contents. Going over the budget is an Error.
  std::byte* reserve(size_t bytes, MemoryBudget& budget);
  size_t capacity() const { return capacity_; }

 private:
  void release();

  std::byte* data_ = nullptr;
  size_t capacity_ = 0;
  MemoryBudget* budget_ = nullptr;
};

}  // namespace opfit::runtime
