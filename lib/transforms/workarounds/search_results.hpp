#pragma once

#include "transforms/engine.hpp"

// TIM-VX gives the result of ARG_MAX or ARG_MIN the layout of its input, which has one axis more. Most operators pass
// that layout on, until a TRANSPOSE fails on it. A RESHAPE starts a new layout.
namespace opfit::transforms {

// Whether the node is such a search, and its layout can reach a TRANSPOSE.
bool has_misread_layout(const Node& node);

// Puts a RESHAPE after each. True if there was one.
bool reshape_search_results(Rewriter& rewriter);

}  // namespace opfit::transforms
