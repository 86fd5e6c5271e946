#pragma once

#include "report/results.hpp"

// How a model fits a target, as text for a person.
namespace opfit {

// The share of operators on the backend and the partitions, before and after, and the remarks. Whole lines.
std::string describe_fit(const Transformation& transformation);

// One message for each operator that stays on the host: every rule that it breaks, what was found, and any remedy.
std::vector<std::string> describe_leftovers(const targets::Assessment& assessment);

std::string describe(const Check& check);

}  // namespace opfit
