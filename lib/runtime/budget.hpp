#pragma once

#include <cstddef>
#include <string>

// Limits on a running model's memory and work. Going over a limit is an Error that names it.
namespace opfit::runtime {

struct MemoryBudget {
  size_t limit = 0;
  size_t used = 0;
};

void append_text(std::string& text, const MemoryBudget& budget);  // "the memory limit of 8192 MiB (--memory-limit)"

// Bytes that count against a budget until they are released.
class Reservation {
 public:
  Reservation() = default;
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation() { release(); }

  void add(size_t bytes, MemoryBudget& budget);
  void release();
  size_t bytes() const { return bytes_; }

 private:
  size_t bytes_ = 0;
  MemoryBudget* budget_ = nullptr;
};

// For one run, in the units of ops/work.hpp.
struct WorkBudget {
  double limit = 0;
  double spent = 0;

  // Checks estimated work, so that a run that would exceed the limit never starts.
  void require_room(double work) const;
  void spend(double work) { require_room(spent += work); }
};

}  // namespace opfit::runtime
