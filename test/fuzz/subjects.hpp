#pragma once

#include <map>
#include <string>

#include "base/bytes.hpp"

namespace opfit::test {

// Gives any bytes to a part of opfit, which may refuse them with an Error. Returns whether it took them.
// Any other exception is a finding: among them std::logic_error, for a result that breaks a promise.
using Subject = bool (*)(const Bytes&);

// By the names of their folders under test/data/findings.
const std::map<std::string, Subject>& fuzz_subjects();

}  // namespace opfit::test
