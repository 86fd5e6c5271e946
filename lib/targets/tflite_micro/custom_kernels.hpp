#pragma once

#include "targets/target.hpp"
#include "targets/tflite_micro/kernel_memory.hpp"

namespace opfit::targets::micro {

// The custom operators that TFLite Micro has kernels for. Any other is taken to be the application's own.

// How the node's operands or options differ from what its kernel takes.
Finding custom_kernel_mismatch(const Node& node);

// The resolver's method, such as "AddFramer".
std::string custom_registration(const Node& node);

void add_custom_kernel_memory(const Node& node, KernelMemory& memory);

}  // namespace opfit::targets::micro
