#pragma once

#include <optional>
#include <vector>

#include "ir/model.hpp"

namespace opfit::targets::micro {

// A tensor or a kernel's scratch, which is live from step `first` to step `last`, both included. Steps count the
// operators as they run, those of called subgraphs too. Step 0 is before the inputs are set.
struct ArenaBuffer {
  size_t bytes = 0;
  size_t first = 0;
  size_t last = 0;
  std::optional<size_t> offline_offset;
  const Tensor* tensor = nullptr;
  const Node* scratch_of = nullptr;
};

// The offset that the model's OfflineMemoryAllocation gives each tensor, by subgraph and tensor id.
class OfflinePlan {
 public:
  // An Error if the entry does not suit the model.
  explicit OfflinePlan(const Model& model);
  std::optional<size_t> offset_of(size_t subgraph, const Tensor& tensor) const;

 private:
  std::vector<std::vector<int32_t>> offsets_;
};

// What TFLite Micro hands to its planner, in its order: the tensors of each subgraph, then all the scratch.
std::vector<ArenaBuffer> live_buffers(const Model& model, const OfflinePlan& offline);

}  // namespace opfit::targets::micro
