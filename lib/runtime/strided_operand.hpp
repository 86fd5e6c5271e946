#pragma once

#include "runtime/fusion.hpp"

namespace opfit::runtime {

// An operand's elements, where they lie before any transposing.
struct StridedOperand {
  ops::Operand* source;
  Shape strides;                       // in elements, for each axis of the operand
  std::vector<const Stage*> absorbed;  // the reshapes and transposes that are not needed then
};

// Looks back as far as one of the last `contiguous_axes` axes keeps a stride of 1.
StridedOperand behind_transposes(ops::Operand* operand, int contiguous_axes, const PrivateWriter& writer);

}  // namespace opfit::runtime
