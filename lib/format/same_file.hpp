#pragma once

#include <string>

namespace opfit {

// Whether writing to `output` would replace the regular file `input`, under any name or link. The input "-" is whatever
// file standard input comes from.
bool would_overwrite(const std::string& output, const std::string& input);

// Whether two outputs are one file. It need not exist yet.
bool is_same_output(const std::string& first, const std::string& second);

}  // namespace opfit
