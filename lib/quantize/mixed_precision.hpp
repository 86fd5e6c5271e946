#pragma once

#include "quantize/recipe.hpp"

namespace opfit::quantizer {

// Raises the precision of as few operators as it takes for every output to reach `goal` in dB, within what the target
// allows. If nothing reaches it, the result is the best that was found. `recipe` and its model `made` are updated
// together.
void raise_precision(const CandidateBuilder& candidates, double goal, Recipe& recipe, Model& made);

}  // namespace opfit::quantizer
