#pragma once

#include "rewrite/pass.hpp"

namespace opfit::transforms {

// Gives the real-valued inputs and outputs of every entry point these types, by adding, removing or merging the
// QUANTIZE and DEQUANTIZE beside them. Scales follow from the model's own.
void set_port_types(PassContext& context, std::optional<DType> inputs, std::optional<DType> outputs);

}  // namespace opfit::transforms
