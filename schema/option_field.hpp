#pragma once

#include <string_view>

namespace opfit::opt {

// A field of the options tables, with the type of its value. The build makes a constant for each from the schema, such
// as opt::stride_h.
template <class T>
struct Field {
  std::string_view name;
};

}  // namespace opfit::opt
