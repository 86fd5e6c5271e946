#pragma once

#include <string>
#include <vector>

// A stamp is a hidden file beside an output, with hashes of that output and of all that it was made from.
namespace opfit {

// Of the text, and of the names and contents of the files and of all that is under the folders.
std::string fingerprint(const std::string& text, const std::vector<std::string>& paths);

bool is_stamped(const std::string& output, const std::string& sources);
void stamp(const std::string& output, const std::string& sources);

}  // namespace opfit
