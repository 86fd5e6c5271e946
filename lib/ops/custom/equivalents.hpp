#pragma once

#include "ops/definition.hpp"

namespace opfit::ops {

// The definition of the TensorFlow operators whose CustomOperator::equivalent is this builtin.
const Definition& equivalent_definition(Op builtin);

// The type in which a builtin computes on TensorFlow's narrow types: float32 for float16, and int32 for 8- and 16-bit
// integers, which builtins would take for quantised. Casting back rounds or wraps as TensorFlow does.
DType computing_type(DType dtype);

}  // namespace opfit::ops
