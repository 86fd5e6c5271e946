#include "runtime/buffer.hpp"

#include <new>

#include "base/error.hpp"
#include "runtime/arena.hpp"

namespace opfit::runtime {

std::byte* Buffer::reserve(size_t bytes, MemoryBudget& budget) {
  if (data_ != nullptr && bytes <= capacity_) return data_;
  release();
  require(bytes <= budget.limit - budget.used, "the tensors need ", (budget.used + bytes) >> 20,
          " MiB, over the memory limit of ", budget.limit >> 20, " MiB");
  data_ = static_cast<std::byte*>(::operator new (bytes, std::align_val_t{alignment}));
  capacity_ = bytes;
  budget_ = &budget;
  budget.used += bytes;
  return data_;
}

void Buffer::release() {
  if (data_ == nullptr) return;
  ::operator delete (data_, std::align_val_t{alignment});
  budget_->used -= capacity_;
  data_ = nullptr;
  capacity_ = 0;
}

}  // namespace opfit::runtime
