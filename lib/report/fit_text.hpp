#pragma once

#include "report/results.hpp"

// How a model fits a target, as text. Operators that break the same rules share a line, unless `lists_all`.
namespace opfit {

// The share of operators on the backend before and after, and the notes. Whole lines.
std::string describe_fit(const Transformation& transformation);

// What does not fit, why, what was tried, and any remedy.
std::vector<std::string> describe_unsupported_nodes(const targets::Assessment& assessment, bool lists_all);

std::string describe(const Check& check, bool lists_all);

// The first operator that a conversion cannot make fit; if there is none, the first that does not fit now.
std::string first_obstacle(const Check& check);

std::string describe(const Survey& survey);
std::string describe(const std::vector<Survey>& surveys);

}  // namespace opfit
