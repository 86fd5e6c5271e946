#pragma once

#include "ir/model.hpp"

namespace opfit {

// Patterns build on the shapes in the file. Those may be missing, or stale because someone has edited an input's or
// marked it as dynamic. This corrects each that its producer contradicts, as any runtime would on loading the model,
// and makes dynamic what depends on such a shape and cannot be inferred, in the subgraphs that are called too.
void correct_shapes(Model& model);

}  // namespace opfit
