#pragma once

#include "rewrite/rewriter.hpp"

// onert gives a tensor's memory to another once its last reader has run, even if the tensor is an output.
// TIM-VX can hand zeros to the readers of an output.
namespace opfit::transforms {

// Whether the tensor is a computed output that an operator also reads.
bool is_read_output(const Tensor& tensor);

// Makes each such output a copy of a new tensor, which takes over its readers. True if there was one.
bool copy_read_outputs(Rewriter& rewriter);

}  // namespace opfit::transforms
