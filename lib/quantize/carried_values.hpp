#pragma once

#include "quantize/ranges.hpp"
#include "quantize/samples.hpp"

namespace opfit::quantizer {

// The two ends of the graph's variables, and of these inputs and outputs.
Ties ties_in(const Graph& graph, const std::vector<Feedback>& feedback);

// Makes a resource variable or a loop's variable an integer if it is only ever written from integers and read as them,
// and if the target allows.
void quantize_carried_values(PassContext& context, const targets::Destination& destination);

}  // namespace opfit::quantizer
