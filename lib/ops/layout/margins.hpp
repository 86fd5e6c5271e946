#pragma once

#include "ops/layout/moves.hpp"

namespace opfit::ops {

// What is added to, or cropped from, both ends of each axis.
struct Margins {
  Shape before;
  Shape after;

  // From a tensor with a pair for each of `count` axes, starting at `first`. The other axes get none.
  static Margins read(const Operand& pairs, int rank, int first, int count);

  bool empty() const;
  Shape around(const Shape& inner) const;
};

// Adds moves that put `in` into `to` with margins around it. These hold `value`, or else zero under `quant`.
void add_padding(Moves& moves, const Operand& in, const Margins& margins, const Operand* value,
                 const Quantization& quant, const Operand& to);

}  // namespace opfit::ops
