#pragma once

#include "ops/layout/copy_plan.hpp"

namespace opfit::ops {

// The amounts to pad or crop at both ends of each axis.
struct Paddings {
  Shape before;
  Shape after;

  // From a tensor with a pair for each of `count` axes, starting at `first`. The other axes get none.
  static Paddings read(const Operand& pairs, int rank, int first, int count);

  bool empty() const;
  Shape around(const Shape& inner) const;
};

// Adds the copies that write `in` to `to` with padding around it. The padding is `value`, or else the zero point of
// `quant`.
void add_padding(CopyPlan& copies, const Operand& in, const Paddings& paddings, const Operand* value,
                 const Quantization& quant, const Operand& to);

}  // namespace opfit::ops
