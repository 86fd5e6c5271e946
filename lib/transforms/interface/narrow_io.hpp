#pragma once

#include "transforms/engine.hpp"

namespace opfit::transforms {

// Makes the graph's int64 inputs and outputs int32, under the same names, with a CAST between each and the graph.
void narrow_inputs_and_outputs(Rewriter& rewriter);

}  // namespace opfit::transforms
