#pragma once

#include "ir/model.hpp"

namespace opfit::format {

// Goes by the file identifier. Any other file is an Error that says what it seems to be.
FileFormat identify(const Bytes& file);

}  // namespace opfit::format
