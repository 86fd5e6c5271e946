#pragma once

#include "report/results.hpp"

namespace opfit {

// A part of the HTML report: live memory by operator, before and after, against the budget. Empty without an arena.
std::string memory_plot(const Conversion& conversion);

}  // namespace opfit
