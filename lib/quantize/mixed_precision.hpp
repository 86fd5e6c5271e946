#pragma once

#include <unordered_set>

#include "quantize/selection.hpp"

namespace opfit::quantizer {

// Raises the precision of the nodes that reach the goal at the least cost, within what the target allows. If nothing
// reaches it, the result is about the best that can be had. The nodes in `fixed` keep their precision.
Candidate raise_precision(const Selection& selection, const Goal& goal, Candidate base,
                          const std::unordered_set<const Node*>& fixed);

}  // namespace opfit::quantizer
