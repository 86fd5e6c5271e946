#pragma once

#include "rewrite/rewriter.hpp"
#include "transforms/tiling/tiles.hpp"

namespace opfit::transforms {

// A region, by positions, so that it holds for any copy of the graph.
struct TiledRegion {
  size_t first = 0;       // node
  std::vector<int> axes;  // of the outputs of that node and those after it
  TileShape shape;

  bool operator==(const TiledRegion&) const = default;
};

// Regions in order, none of which overlap.
using Tiling = std::vector<TiledRegion>;

// Replaces each region with its tiles. The results are the same, bit for bit.
void apply_tiling(Rewriter& rewriter, const Tiling& tiling, const TileLimits& limits);

}  // namespace opfit::transforms
