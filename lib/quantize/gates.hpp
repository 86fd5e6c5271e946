#pragma once

#include "quantize/calibration.hpp"
#include "rewrite/editor.hpp"

namespace opfit::quantizer {

// A new tensor, and the one whose node's precision its node takes, by id.
using Heirs = std::vector<std::pair<size_t, size_t>>;

// Equalisation cannot pass HARD_SWISH or x * LOGISTIC(x), since they need x at its true size. Where a layer gives x
// very uneven channels, this gives the gate a 1x1 depthwise layer of its own, which can undo the gains:
//
//   x * gate(x)  ->  x * gate(DEPTHWISE_CONV_2D(x))
Heirs separate_gates(Editor& editor, Statistics& statistics);

}  // namespace opfit::quantizer
