#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace opfit {

using Dim = int64_t;
inline constexpr Dim dynamic_dim = -1;

// Arithmetic on sizes taken from a model. Overflow is an Error.
Dim checked_add(Dim a, Dim b);
Dim checked_mul(Dim a, Dim b);

constexpr Dim ceil_div(Dim a, Dim b) { return (a + b - 1) / b; }

class Shape : public std::vector<Dim> {
 public:
  using std::vector<Dim>::vector;
  explicit Shape(std::vector<Dim> dims) : std::vector<Dim>(std::move(dims)) {}

  int rank() const { return static_cast<int>(size()); }

  // The product of all dimensions, or of those in [first, last).
  Dim elements() const { return elements(0, rank()); }
  Dim elements(int first, int last) const;

  // Counts a negative axis from the end. An axis out of range is an Error.
  int axis(int64_t signed_axis) const;

  // How many elements apart two neighbours on each axis lie.
  Shape strides() const;

  Shape with(int axis, Dim size) const;
  Shape with_inserted(int axis, Dim size) const;
  Shape without(int axis) const;
  // With ones in front, up to the given rank.
  Shape widened(int to_rank) const;
};

// NumPy's rule. Shapes that do not broadcast are an Error.
Shape broadcast(const Shape& a, const Shape& b);

void append_text(std::string& text, const Shape& shape);

}  // namespace opfit
