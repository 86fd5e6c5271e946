#pragma once

#include <unordered_map>

#include "ir/model.hpp"

// The metadata entry OfflineMemoryAllocation, which tells TFLite Micro where in the arena each tensor goes.
namespace opfit::targets::micro {

// The runtime places a tensor that is not listed.
using TensorOffsets = std::unordered_map<const Tensor*, size_t>;

// An Error if the entry does not suit the model.
TensorOffsets read_offline_plan(const Model& model);

// Without offsets, the entry is removed.
void write_offline_plan(Model& model, const TensorOffsets& offsets);

}  // namespace opfit::targets::micro
