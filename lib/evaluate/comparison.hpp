#pragma once

#include "ir/array.hpp"

namespace opfit {

// How far two results may lie apart and still count as the same. Integers that are not quantised must be equal.
struct Tolerance {
  double of_peak = 1e-4;       // for floats, as a share of the largest finite magnitude in the expected tensor
  int64_t steps = 0;           // for quantised values
  bool excludes_masks = true;  // from that peak: a masked logit of -1e9 must not widen the tolerance of the rest
};

struct Difference {
  size_t elements = 0;
  size_t mismatches = 0;     // beyond the tolerance
  double largest_error = 0;  // in steps if `in_steps`
  bool in_steps = false;
  std::string disagreement;  // about type or shape, in which case every element counts as a mismatch

  bool differs() const { return mismatches > 0 || !disagreement.empty(); }
  void accumulate(const Difference& other);
};

Difference compare(const Array& expected, const Array& found, const Tolerance& tolerance);

// "identical", or "3 of 64 values differ, largest error 2 steps".
void append_text(std::string& text, const Difference& difference);

}  // namespace opfit
