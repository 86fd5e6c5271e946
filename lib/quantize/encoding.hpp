#pragma once

#include "quantize/ranges.hpp"

namespace opfit::quantizer {

// Gives each node's tensors its precision, and converts between nodes that differ. Inputs and outputs stay float.
void encode_activations(Editor& editor, const Precisions& precisions, const RangesByType& ranges);

}  // namespace opfit::quantizer
