#pragma once

#include <functional>

#include "memory/graph_schedule.hpp"
#include "transforms/tiling/tiling.hpp"

namespace opfit::transforms {

// What the runtime keeps for an operator and its output, for as long as the model is loaded.
struct RecordBytes {
  size_t fixed = 0;
  size_t for_channels = 0;  // in proportion to the weights' output channels
};

struct TilingRules {
  memory::ArenaRules arena;
  TileLimits limits;
  size_t tensor_record_bytes = 0;
  std::function<RecordBytes(Op, const Node*)> record_bytes;  // the node is null for SLICE, CONCATENATION and PAD
  std::function<bool(const Tensor&)> can_cut;                // whether those three take such a tensor
};

struct TilingOption {
  Tiling tiling;
  // The most live bytes, plus the records that the tiles add. Gaps between buffers come on top.
  size_t estimated_bytes = 0;
};

// Offers ever finer tilings of the first subgraph until `accepts` takes one: first those that compute nothing twice,
// and then the others. Each adds the fewest operators that keep the live bytes under some bound.
void search_tilings(const Model& model, const TilingRules& rules,
                    const std::function<bool(const TilingOption&)>& accepts);

}  // namespace opfit::transforms
