#pragma once

#include "quantize/graph_quantizer.hpp"

namespace opfit::quantizer {

// Quantises the subgraphs that the main one is measured with: for a static mode, the bodies of loops and branches. Each
// is calibrated on the arguments that it gets from the samples.
void quantize_callees(Job& job, PassContext& context, const Model& reference, const Calibration& calibration);

// Quantises the rest, after the main subgraph. For a static mode those are the other signatures that the samples suit.
// Weights that a subgraph shares with the main one get the same encoding as there, so that the file holds them once.
void quantize_other_subgraphs(Job& job, PassContext& context, const Model& reference, const Request& request,
                              const Precisions& of_main);

}  // namespace opfit::quantizer
