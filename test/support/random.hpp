#pragma once

#include <initializer_list>

#include "ir/array.hpp"

namespace opfit::test {

// The same seed gives the same values on every platform.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  int64_t between(int64_t least, int64_t most);  // both included
  double real(double least, double most);
  bool coin() { return between(0, 1) == 1; }
  bool one_in(int64_t n) { return between(1, n) == 1; }
  uint32_t bits() { return static_cast<uint32_t>(next()); }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }

  Shape shape(int rank, Dim longest = 5);
  // With a random scale and zero point if `dtype` is an 8- or 16-bit integer.
  Type type(DType dtype, Shape shape);
  // Floats in [-4, 4], 8- and 16-bit integers over their whole range, wider ones in [-100, 100].
  Array array(const Type& type);
  // Drawn from three values, the lowest of an integer type among them, so that ties are everywhere.
  Array array_with_ties(const Type& type);

 private:
  uint64_t next();
  uint64_t state_;
};

}  // namespace opfit::test
