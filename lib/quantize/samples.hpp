#pragma once

#include "quantize/quantize.hpp"

namespace opfit::quantizer {

// The user's samples for the main subgraph. State ports get what the model itself feeds back when it runs the samples
// in order. Samples that are constant, and so say nothing about the model, are an Error.
SampleSet calibration_samples(const PassContext& context, const Request& request);

// Every fifth, up to 32. None if there are fewer than five.
std::vector<size_t> held_out_positions(size_t count);

}  // namespace opfit::quantizer
