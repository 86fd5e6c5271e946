#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "kernels/cpu/aligned_buffer.hpp"
#include "kernels/quantization/element.hpp"
#include "support/catch.hpp"
#include "support/random.hpp"

namespace opfit::kernels {

// Bytes that start or end at an unmapped page.
class Fenced {
 public:
  Fenced(size_t size, bool at_end) : size_(size) {
    const size_t page = sysconf(_SC_PAGESIZE), usable = round_up(size + 1, page);
    mapped_ = usable + 2 * page;
    base_ = static_cast<uint8_t*>(mmap(nullptr, mapped_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    REQUIRE(mprotect(base_ + page, usable, PROT_READ | PROT_WRITE) == 0);
    data_ = base_ + page + (at_end ? usable - size : 0);
    std::memset(data_, 0x5A, size);
  }
  ~Fenced() { munmap(base_, mapped_); }
  Fenced(const Fenced&) = delete;
  Fenced& operator=(const Fenced&) = delete;

  template <class T = uint8_t>
  T* data() const {
    return reinterpret_cast<T*>(data_);
  }
  size_t size() const { return size_; }
  bool same_as(const Fenced& other) const { return std::memcmp(data_, other.data_, size_) == 0; }

 private:
  size_t size_;
  size_t mapped_;
  uint8_t* base_;
  uint8_t* data_;
};

using test::Random;

inline int random_value(Random& random, Element element) {
  return static_cast<int>(random.between(0, 255)) - (element == Element::uint8 ? 0 : 128);
}

// Floats are small multiples of 1/8, whose sums of products are exact in any order.
inline void fill_randomly(Random& random, const Fenced& buffer, Element element) {
  const bool extremes = random.one_in(5);
  for (size_t i = 0; i < buffer.size() / size_of(element); ++i) {
    if (element == Element::float32) {
      buffer.data<float>()[i] = static_cast<float>(random.between(-16, 16)) / 8;
    } else {
      buffer.data()[i] = extremes ? random.pick({0, 127, 128, 255}) : random.bits();
    }
  }
}

inline Clamp random_clamp(Random& random, Element element) {
  const float low = element == Element::uint8 ? 0 : -128;
  if (random.coin()) return element == Element::float32 ? Clamp{-1e30F, 1e30F} : Clamp{low, low + 255};
  if (element == Element::float32) return {-1, 1.5F};
  return {low + random.between(0, 100), low + random.between(150, 255)};
}

}  // namespace opfit::kernels
