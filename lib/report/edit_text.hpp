#pragma once

#include "report/results.hpp"

namespace opfit {

// The lines of a summary on quantisation, and on the types of inputs and outputs.
std::string describe_edits(const Transformation& transformation);

}  // namespace opfit
