#pragma once

#include <vector>

#include "ir/graph.hpp"
#include "memory/schedule.hpp"

namespace opfit::targets::micro {

inline constexpr size_t arena_alignment = 16;

constexpr size_t aligned(size_t bytes, size_t alignment = arena_alignment) {
  return memory::round_up(bytes, alignment);
}

enum class Width : uint8_t { bits_32, bits_64 };  // of a pointer

// The bytes that one operator takes from the arena, with the reference kernels.
struct KernelMemory {
  size_t options = 0;  // the parsed builtin options
  size_t options_alignment = 1;
  size_t state = 0;                // taken by Init, for good
  std::vector<size_t> persistent;  // taken by Prepare, for good
  std::vector<size_t> scratch;     // planned with the tensors, and live while the operator runs
  Tensors inspected;               // Prepare makes a temporary TfLiteTensor for each, and may repeat one
};

KernelMemory kernel_memory(const Node& node, Width width = Width::bits_64);

// The options and the state, which are the same for all nodes of a builtin.
size_t fixed_kernel_bytes(Op op);

// TFLite Micro gives a resource handle 4 bytes, and an int4 value a whole byte.
size_t tensor_bytes(const Tensor& tensor);

}  // namespace opfit::targets::micro
