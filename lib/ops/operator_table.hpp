#pragma once

#include <string>

namespace opfit::ops {

// Every operator that the runtime computes, with its types, as a Markdown table.
std::string operator_table();

}  // namespace opfit::ops
