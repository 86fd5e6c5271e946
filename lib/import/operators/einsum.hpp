#pragma once

#include "import/math.hpp"

namespace opfit::importer {

// As numpy.einsum.
Value einsum(std::string equation, const Values& inputs);

}  // namespace opfit::importer
