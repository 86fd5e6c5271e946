#pragma once

#include "ir/graph.hpp"

namespace opfit::ops {

// A key for the variable that a VAR_HANDLE names.
std::string variable_key(const Node& handle);

// The same for a READ_VARIABLE or ASSIGN_VARIABLE. Empty if its handle is passed in or computed.
std::string accessed_variable(const Node& access);

}  // namespace opfit::ops
