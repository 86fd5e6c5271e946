#include "ops/layout/margins.hpp"

#include <algorithm>

namespace opfit::ops {

Margins Margins::read(const Operand& pairs, int rank, int first, int count) {
  const Shape expected{count, 2};
  require(pairs.shape() == expected, "the margins have shape ", pairs.shape(), ", expected ", expected);
  const Shape values(pairs.integers());
  require(std::ranges::all_of(values, [](Dim size) { return size >= 0; }), "margins ", values,
          " have a negative entry");
  Margins margins{Shape(rank), Shape(rank)};
  for (Dim i = 0; i < count; ++i) {
    margins.before[first + i] = values[2 * i];
    margins.after[first + i] = values[2 * i + 1];
  }
  return margins;
}

bool Margins::empty() const { return before == Shape(before.size()) && after == before; }

Shape Margins::around(const Shape& inner) const {
  Shape outer = inner;
  for (int axis = 0; axis < outer.rank(); ++axis)
    outer[axis] = checked_add(inner[axis], checked_add(before[axis], after[axis]));
  return outer;
}

// Each axis's margins span all of the later axes and the inside of the earlier ones, so nothing is written twice.
void add_padding(Moves& moves, const Operand& in, const Margins& margins, const Operand* value,
                 const Quantization& quant, const Operand& to) {
  Shape box = margins.around(in.shape());
  View view = view_of(box);
  for (int axis = 0; axis < in.rank(); ++axis) {
    const Dim length = in.shape()[axis];
    if (margins.before[axis] > 0) moves.fill(box.with(axis, margins.before[axis]), value, quant, to, view);
    view.offset += margins.before[axis] * view.strides[axis];
    if (margins.after[axis] > 0)
      moves.fill(box.with(axis, margins.after[axis]), value, quant, to,
                 {view.offset + length * view.strides[axis], view.strides});
    box[axis] = length;
  }
  if (in.size() > 0) moves.copy(box, in, view_of(box), to, view);
}

}  // namespace opfit::ops
