#pragma once

#include "transforms/tiling/search.hpp"

namespace opfit::transforms {

struct TileEstimate {
  size_t peak_bytes = 0;    // of all that is live while the region runs
  size_t record_bytes = 0;  // more than without tiles
  double extra_macs = 0;
};

// Finds what the tiled regions of a graph would take, without building them.
class TileEstimator {
 public:
  TileEstimator(const Graph& graph, const TilingRules& rules);

  // The bytes of the tensors that are live just before this node, or after the last.
  size_t bytes_before(size_t node) const { return bytes_before_[node]; }

  // `first` is the position of the region's first node.
  TileEstimate estimate(size_t first, const Region& region, TileShape shape) const;

 private:
  class Writer;

  struct NodeCosts {
    RecordBytes records;
    double macs = 0;
    size_t scratch_bytes = 0;
    memory::Sharing sharing = memory::Sharing::none;
  };

  const TilingRules& rules_;
  std::vector<NodeCosts> costs_;    // by the id of the node's first output
  std::vector<size_t> last_reads_;  // by tensor id
  std::vector<size_t> bytes_before_;
  size_t slice_bytes_;
  size_t join_bytes_;
  size_t pad_bytes_;
};

}  // namespace opfit::transforms
