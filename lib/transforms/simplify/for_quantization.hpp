#pragma once

#include "rewrite/pass.hpp"

namespace opfit::transforms {

// Expands compressed weights, and brings operators into the forms that quantise best. Results change only by rounding.
void prepare_for_quantization(PassContext& context, bool quantizes_activations);

// The patterns that only this pass uses.
const Patterns& preparing_patterns();

}  // namespace opfit::transforms
