#pragma once

#include "ir/model.hpp"

namespace opfit::format {

// Detects the format from the file identifier. For any other file, throws an Error that says what it seems to be.
FileFormat identify(const Bytes& file);

}  // namespace opfit::format
