#pragma once

#include "ir/graph.hpp"

namespace opfit::transforms {

// The first TFLite release that loads this version of the operator, such as "2.10.0". Empty if none is on record.
std::string_view first_release_with(Op op, int version);

}  // namespace opfit::transforms
