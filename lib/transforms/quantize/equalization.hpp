#pragma once

#include "transforms/quantize/ranges.hpp"

namespace opfit::quantizer {

struct Equalization {
  float headroom = 1;   // left above the largest value that a channel was seen to have
  float most_gain = 1;  // a channel that was quiet in calibration may not always be
};

// Cross-layer equalisation, by the ranges of activations. A layer's weights multiply each output channel so that it
// fills its tensor's range, and the layers that read it divide again. The model computes the same, except that a RELU6
// now clamps such a channel where its range ends. Returns the statistics of the new graph.
Statistics equalize(rewrite::Editor& editor, const Precisions& precisions, Statistics statistics,
                    const Equalization& settings);

}  // namespace opfit::quantizer
