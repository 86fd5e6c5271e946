#pragma once

#include "rewrite/pass.hpp"

namespace opfit::transforms {

// Gives the real-valued inputs and outputs of every entry point these types, by adding, removing or merging the
// QUANTIZE and DEQUANTIZE beside them. Scales follow from the model's own.
Pass set_port_types(std::optional<DType> inputs, std::optional<DType> outputs);

}  // namespace opfit::transforms
