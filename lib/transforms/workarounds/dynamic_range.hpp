#pragma once

#include "rewrite/rewriter.hpp"

namespace opfit::transforms {

// onert's dynamic-range FULLY_CONNECTED reads only the first scale of its weights. This form keeps them in int8.
const Pattern& channel_scales_as_mul();

}  // namespace opfit::transforms
