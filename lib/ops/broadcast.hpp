#pragma once

#include <vector>

#include "ir/shape.hpp"

namespace opfit::ops {

// Iterates over two broadcast operands in rows that are as long as the shapes allow.
class BroadcastRows {
 public:
  struct Start {
    size_t a;
    size_t b;
  };

  BroadcastRows(const Shape& a, const Shape& b);

  size_t count() const { return count_; }
  size_t length() const { return length_; }
  // Along a row an operand advances by one element, or by none if it is broadcast.
  size_t step_a() const { return step_.a; }
  size_t step_b() const { return step_.b; }
  Start start(size_t row) const;
  // This many rows, from `row` on, start `pitch()` apart.
  size_t evenly_spaced_from(size_t row) const { return outer_.empty() ? 1 : outer_[0].size - row % outer_[0].size; }
  Start pitch() const { return outer_.empty() ? Start{} : outer_[0].stride; }

  // `combine` is a copy, so that the compiler knows that no store changes it.
  template <class A, class B, class Out, class Combine>
  void apply(const A* a, const B* b, Out* out, const Combine combine) const {
    const size_t length = length_;
    for (size_t row = 0; row < count_; ++row, out += length) {
      const Start first = start(row);
      const A* x = a + first.a;
      const B* y = b + first.b;
      if (step_.a == step_.b)
        for (size_t i = 0; i < length; ++i) out[i] = static_cast<Out>(combine(x[i], y[i]));
      else if (step_.a == 0)
        for (size_t i = 0; i < length; ++i) out[i] = static_cast<Out>(combine(*x, y[i]));
      else
        for (size_t i = 0; i < length; ++i) out[i] = static_cast<Out>(combine(x[i], *y));
    }
  }

 private:
  struct Axis {
    size_t size;
    Start stride;
  };

  std::vector<Axis> outer_;  // innermost first
  Start step_{};
  size_t count_ = 1;
  size_t length_ = 1;
};

}  // namespace opfit::ops
