#pragma once

#include <optional>
#include <string>
#include <vector>

#include "report/results.hpp"

// A stamp is a hidden file beside an output, with hashes of that output and of all that it was made from.
namespace opfit {

// Of the text, and of the names and contents of the files and of all that is under the folders.
std::string fingerprint(const std::string& text, const std::vector<std::string>& paths);

// What was said of the output, if it was made from these sources and has not changed since.
std::optional<EarlierRun> stamped_run(const std::string& output, const std::string& sources);
void stamp(const Conversion& conversion, const std::string& sources);

}  // namespace opfit
