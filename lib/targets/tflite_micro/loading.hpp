#pragma once

#include "targets/tflite_micro/kernel_memory.hpp"
#include "targets/tflite_micro/offline_plan.hpp"

namespace opfit::targets::micro {

// What the interpreter takes from the arena besides the planned buffers.
struct LoadingBytes {
  size_t persistent = 0;  // its own and the kernels' records, and the variables
  size_t peak = 0;        // while kernels are prepared and buffers planned
};

LoadingBytes loading_bytes(const Model& model, const TensorOffsets& offline, size_t planned_buffers, Width width);

// On a 64-bit host, and without their kernels' data.
inline constexpr size_t node_record_bytes = 64;
inline constexpr size_t tensor_record_bytes = 24;

}  // namespace opfit::targets::micro
