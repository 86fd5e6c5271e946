#include "runtime/buffer.hpp"

#include <new>
#include <utility>

namespace opfit::runtime {

std::byte* Buffer::reserve(size_t bytes, MemoryBudget& budget) {
  if (data_ != nullptr && bytes <= capacity()) return data_;
  release();
  reservation_.add(bytes, budget);
  data_ = static_cast<std::byte*>(::operator new (bytes, std::align_val_t{alignment}));
  return data_;
}

void Buffer::release() {
  ::operator delete (std::exchange(data_, nullptr), std::align_val_t{alignment});
  reservation_.release();
}

}  // namespace opfit::runtime
