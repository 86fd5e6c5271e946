#pragma once

#include "memory/graph_schedule.hpp"
#include "memory/plan.hpp"
#include "targets/tflite_micro/loading.hpp"

namespace opfit::targets::micro {

// How TFLite Micro fills its arena. Buffers grow from the start, and what it keeps from the end.
struct ArenaPlan {
  memory::MemoryPlan buffers;
  LoadingBytes loading;

  // The smallest arena, aligned to 16 bytes, that the model loads and runs in.
  size_t bytes() const;
};

// For a model that fits the target. The runtime places what has no offset.
ArenaPlan plan_arena(const Model& model, const TensorOffsets& offline, Width width = Width::bits_64);

// With the kernels that are right in place.
memory::ArenaRules sharing_rules();

// Whether opfit knows all that the model's kernels do with their memory, so that it may move tensors.
bool may_place_tensors(const Model& model);

// Offsets that need less arena than the runtime's own, or none.
TensorOffsets tight_offsets(const Model& model);

}  // namespace opfit::targets::micro
