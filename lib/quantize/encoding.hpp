#pragma once

#include "quantize/ranges.hpp"

namespace opfit::quantizer {

// Gives each node's tensors its precision, and converts between nodes that differ. Inputs and outputs stay float.
void encode_activations(Editor& editor, const Precisions& precisions, const Ranges& ranges);

// Whether a mode that leaves activations in float has anything to do for the node.
bool has_compressible_weights(const Node& node, Mode mode);

const Tensor& compressible_weights(const Node& node);

void compress_weights(Editor& editor, const std::vector<Node*>& nodes, Mode mode);

}  // namespace opfit::quantizer
