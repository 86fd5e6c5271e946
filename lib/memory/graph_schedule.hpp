#pragma once

#include <functional>

#include "ir/model.hpp"
#include "memory/schedule.hpp"

namespace opfit::memory {

// What a runtime keeps in its arena.
struct ArenaRules {
  size_t alignment = 1;
  std::function<size_t(const Tensor&)> tensor_bytes;  // 0 for a tensor that lies elsewhere
  std::vector<size_t> (*scratch)(const Node&) = nullptr;
  bool (*shares)(const Node&) = nullptr;  // whether its kernel is right when the operands share memory; or null
};

// The sharing that the operator's mathematics allows, as a step without operands.
Step sharing_of(const Node& node);

// One run of a model, from the first subgraph. Only that one shares memory.
struct ModelSchedule {
  Schedule schedule;
  std::vector<const Tensor*> tensors;  // by buffer, in the file's order. The other buffers are scratch
  std::vector<size_t> node_steps;  // where each node of the first subgraph starts, and then where the outputs are read

  ModelSchedule(const Model& model, const ArenaRules& rules);

  // The most that is live during each node of the first subgraph.
  std::vector<size_t> by_node(const std::vector<size_t>& live_bytes) const;
};

}  // namespace opfit::memory
