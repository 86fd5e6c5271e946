#pragma once

#include "quantize/ranges.hpp"

namespace opfit::quantizer {

// Gives the layer weights that take each input channel times `before`, and give each output channel times `after`.
void scale_layer(Editor& editor, Node& layer, const std::vector<float>& before, const std::vector<float>& after);

// Cross-layer equalisation, by the ranges of activations. A layer's weights multiply each output channel so that it
// fills its tensor's range, and the layers that read it divide again. The model computes the same, except that a RELU6
// now clamps such a channel where its range ends. The gain is the unused share of the range to the power of
// -`strength`: a channel that was quiet in calibration may not always be. Returns the statistics of the new graph.
Statistics equalize(Editor& editor, const Precisions& precisions, Statistics statistics, float strength);

}  // namespace opfit::quantizer
