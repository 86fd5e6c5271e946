#include "kernels/cpu/aligned_buffer.hpp"

#include <sys/mman.h>

#include <memory>

namespace opfit::kernels {

// Page faults are most of the time that packing large weights takes, and huge pages need few.
void* allocate_cache_lines(size_t bytes) {
  constexpr size_t huge_page = 2 << 20;
  void* const memory = ::operator new (bytes, std::align_val_t{cache_line});
  void* pages = memory;
  if (std::align(huge_page, huge_page, pages, bytes)) madvise(pages, bytes - bytes % huge_page, MADV_HUGEPAGE);
  return memory;
}

}  // namespace opfit::kernels
