#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace opfit {

using Dim = int64_t;
inline constexpr Dim dynamic_dim = -1;
// NumPy's limit, and eight times what LiteRT's kernels take. Much work on shapes is quadratic in the rank.
inline constexpr int max_rank = 64;

// Arithmetic on sizes taken from a model. Overflow is an Error.
Dim checked_add(Dim a, Dim b);
Dim checked_mul(Dim a, Dim b);

constexpr Dim ceil_div(Dim a, Dim b) { return (a + b - 1) / b; }

class Shape : public std::vector<Dim> {
 public:
  using std::vector<Dim>::vector;
  explicit Shape(std::vector<Dim> dims) : std::vector<Dim>(std::move(dims)) {}

  int rank() const { return static_cast<int>(size()); }

  // Shapes come from files, so asking for a dimension that is not there is an Error.
  Dim& operator[](size_t axis) { return data()[checked(axis)]; }
  const Dim& operator[](size_t axis) const { return data()[checked(axis)]; }
  Dim& back() { return (*this)[size() - 1]; }
  const Dim& back() const { return (*this)[size() - 1]; }
  void at(size_t) const = delete;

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
  // As [all before the axis, the axis, all after it].
  Shape around(int axis) const { return {elements(0, axis), (*this)[axis], elements(axis + 1, rank())}; }

 private:
  size_t checked(size_t axis) const {
    if (axis >= size()) [[unlikely]]
      fail_for_want_of_axes();
    return axis;
  }
  [[noreturn]] void fail_for_want_of_axes() const;
};

// NumPy's rule. Shapes that do not broadcast are an Error.
Shape broadcast(const Shape& a, const Shape& b);

void require_rank_within_limit(size_t rank);

void append_text(std::string& text, const Shape& shape);

}  // namespace opfit
