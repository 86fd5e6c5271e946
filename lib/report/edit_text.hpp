#pragma once

#include "report/results.hpp"

namespace opfit {

// The lines of a summary on quantisation, and on the types of inputs and outputs.
std::string describe_edits(const Transformation& transformation);

// "; 22.1 dB on 20 held-out samples", or nothing if the results were not changed.
std::string describe_worst_output(const Transformation& transformation);

}  // namespace opfit
