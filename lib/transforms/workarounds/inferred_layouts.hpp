#pragma once

#include "ir/model.hpp"

// TIM-VX computes image operators channels first, and passes that order of axes on to the operators after them for as
// long as it can. Some of those mishandle it. A RESHAPE, even to the same shape, restores the model's order.
namespace opfit::transforms {

// From the least troublesome to the most.
enum class InferredLayout : uint8_t {
  plain,
  channels_first,  // NCHW, at rank 4
  other,           // what is left of it after an axis was removed or added, and CONV_3D's
};

// The worst that the tensor may have: which one it gets can depend on the order in which TIM-VX visits its readers.
InferredLayout inferred_layout(const Tensor& tensor);

// The input whose layout makes TIM-VX mishandle another operand, or null. Constants are transposed as if they had rank
// 4, and a PRELU's slope is transposed only if it is a constant of rank 2 or more.
const Tensor* operand_with_harmful_layout(const Node& node);
std::vector<Op> operators_that_align_operands();

// Whether the driver may be unable to compile the transposition that a TRANSPOSE or PACK comes to. Above 8 bits it
// fails if two axes stay neighbours but for an axis of size 1 that joins or leaves them.
bool moves_unit_axis(const Node& node);

}  // namespace opfit::transforms
