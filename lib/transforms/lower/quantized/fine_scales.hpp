#pragma once

#include <optional>

#include "ir/graph.hpp"

namespace opfit::transforms {

// A nearly dead channel has so fine a weight scale that a backend may hold neither its multiplier nor its bias.
// Gives scales with multipliers from 2^-24 and biases below 2^30, unless the quantised layer has such already.
std::optional<std::vector<float>> coarser_weight_scales(const Node& layer);

}  // namespace opfit::transforms
