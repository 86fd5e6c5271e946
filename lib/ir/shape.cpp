#include "ir/shape.hpp"

#include <algorithm>
#include <span>

#include "base/error.hpp"

namespace opfit {

Dim checked_add(Dim a, Dim b) {
  Dim sum = 0;
  require(!__builtin_add_overflow(a, b, &sum), "the size ", a, " + ", b, " overflows");
  return sum;
}

Dim checked_mul(Dim a, Dim b) {
  Dim product = 0;
  require(!__builtin_mul_overflow(a, b, &product), "the size ", a, " x ", b, " overflows");
  return product;
}

Dim Shape::elements(int first, int last) const {
  Dim product = 1;
  for (int i = first; i < last; ++i) product = checked_mul(product, (*this)[i]);
  return product;
}

int Shape::axis(int64_t signed_axis) const {
  require(signed_axis >= -rank() && signed_axis < rank(), "axis ", signed_axis, " is out of range for rank ", rank());
  return static_cast<int>(signed_axis < 0 ? signed_axis + rank() : signed_axis);
}

void Shape::fail_for_want_of_axes() const { fail("the shape ", *this, " has too few dimensions"); }

Shape Shape::strides() const {
  Shape steps(size(), 1);
  for (int i = rank() - 2; i >= 0; --i) steps[i] = checked_mul(steps[i + 1], (*this)[i + 1]);
  return steps;
}

Shape Shape::with(int axis, Dim size) const {
  Shape changed = *this;
  changed[axis] = size;
  return changed;
}

Shape Shape::with_inserted(int axis, Dim size) const {
  if (axis != rank()) checked(axis);
  Shape changed = *this;
  changed.insert(changed.begin() + axis, size);
  return changed;
}

Shape Shape::without(int axis) const {
  Shape changed = *this;
  changed.erase(changed.begin() + static_cast<Dim>(checked(axis)));
  return changed;
}

Shape Shape::widened(int to_rank) const {
  Shape changed = *this;
  changed.insert(changed.begin(), std::max(0, to_rank - rank()), 1);
  return changed;
}

Shape broadcast(const Shape& a, const Shape& b) {
  Shape result = a.widened(b.rank());
  const Shape other = b.widened(a.rank());
  for (int i = 0; i < result.rank(); ++i) {
    require(result[i] == other[i] || result[i] == 1 || other[i] == 1, "shapes ", a, " and ", b, " do not broadcast");
    if (result[i] == 1) result[i] = other[i];
  }
  return result;
}

void require_rank_within_limit(size_t rank) {
  require(rank <= max_rank, "rank ", rank, " is over the limit of ", max_rank);
}

// A list from a model may be of any length before it has been checked.
void append_text(std::string& text, const Shape& shape) {
  const std::span shown(shape.data(), std::min(shape.rank(), max_rank));
  text += cat("[", join(shown, ","), shown.size() < shape.size() ? ",...]" : "]");
}

}  // namespace opfit
