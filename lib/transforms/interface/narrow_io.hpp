#pragma once

#include "rewrite/pass.hpp"

namespace opfit::transforms {

// Makes the int64 inputs and outputs of every entry point int32. They keep their names, and each gets a CAST.
void narrow_io(PassContext& context);

}  // namespace opfit::transforms
