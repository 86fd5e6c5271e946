#pragma once

#include <string>
#include <vector>

#include "base/bytes.hpp"

namespace opfit {

// The XXH128 of the parts, end to end, as xxh128sum prints it.
std::string content_hash(const std::vector<Bytes>& parts);

}  // namespace opfit
