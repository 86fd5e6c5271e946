#include "ops/layout/paddings.hpp"

#include <algorithm>

namespace opfit::ops {

Paddings Paddings::read(const Operand& pairs, int rank, int first, int count) {
  const Shape expected{count, 2};
  require(pairs.shape() == expected, "the paddings have shape ", pairs.shape(), ", expected ", expected);
  const Shape values(pairs.integers());
  require(std::ranges::all_of(values, [](Dim size) { return size >= 0; }), "paddings ", values,
          " have a negative entry");
  Paddings paddings{Shape(rank), Shape(rank)};
  for (Dim i = 0; i < count; ++i) {
    paddings.before[first + i] = values[2 * i];
    paddings.after[first + i] = values[2 * i + 1];
  }
  return paddings;
}

bool Paddings::empty() const { return before == Shape(before.size()) && after == before; }

Shape Paddings::around(const Shape& inner) const {
  Shape outer = inner;
  for (int axis = 0; axis < outer.rank(); ++axis)
    outer[axis] = checked_add(inner[axis], checked_add(before[axis], after[axis]));
  return outer;
}

// Each axis's paddings span all of the later axes and the inside of the earlier ones, so nothing is written twice.
void add_padding(CopyPlan& copies, const Operand& in, const Paddings& paddings, const Operand* value,
                 const Quantization& quant, const Operand& to) {
  Shape box = paddings.around(in.shape());
  View view = view_of(box);
  for (int axis = 0; axis < in.rank(); ++axis) {
    const Dim length = in.shape()[axis];
    if (paddings.before[axis] > 0) copies.fill(box.with(axis, paddings.before[axis]), value, quant, to, view);
    view.offset += paddings.before[axis] * view.strides[axis];
    if (paddings.after[axis] > 0)
      copies.fill(box.with(axis, paddings.after[axis]), value, quant, to,
                  {view.offset + length * view.strides[axis], view.strides});
    box[axis] = length;
  }
  if (in.size() > 0) copies.copy(box, in, view_of(box), to, view);
}

}  // namespace opfit::ops
