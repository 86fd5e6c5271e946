#pragma once

#include <utility>
#include <vector>

#include "base/bytes.hpp"

namespace opfit {

// Fails with the text of errno unless the system call succeeded.
void require_system(bool succeeded);

// If the bytes are part of a mapped file, releases their pages from memory until they are next read.
void release_pages(const Bytes& bytes);

// An open file. Its errors give only the cause, since it does not know its name.
class Descriptor {
 public:
  Descriptor() = default;
  // Takes the result of open() or the like: a negative one fails with the text of errno.
  explicit Descriptor(int number);
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  bool is_open() const { return number_ >= 0; }
  int number() const { return number_; }

  // Maps the whole of a regular file, regardless of the file position. The result outlives the descriptor.
  Bytes map() const;
  // Reads from the file position to the end, into memory.
  Bytes read_rest() const;
  // Parts that come from map() are released from memory once written.
  void write(const std::vector<Bytes>& parts) const;

 private:
  int number_ = -1;
};

}  // namespace opfit
