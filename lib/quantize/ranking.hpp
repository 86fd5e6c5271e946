#pragma once

#include <unordered_set>

#include "quantize/selection.hpp"

namespace opfit::quantizer {

// Nodes that are raised to a higher precision together.
struct Block {
  std::vector<const Node*> nodes;
  double cost = 0;  // where only weights are quantised, their number; otherwise the work
};
using Blocks = std::vector<Block>;

Recipe with_precision(Recipe recipe, std::span<const Block> blocks, DType precision);

// The nodes that have the mode's precision and are not in `fixed`: first those that put the most noise on the outputs
// for their cost.
Blocks ranked_blocks(const Selection& selection, const Recipe& base, const std::unordered_set<const Node*>& fixed);

}  // namespace opfit::quantizer
