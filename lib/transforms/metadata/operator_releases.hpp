#pragma once

#include "ir/graph.hpp"

namespace opfit::transforms {

// The first TFLite release that runs this version of the operator, such as "2.10.0". Empty if none is on record.
// A version above all known ones gives the release of the highest.
std::string_view first_release_with(Op op, int version);

}  // namespace opfit::transforms
