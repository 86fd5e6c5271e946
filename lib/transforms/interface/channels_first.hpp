#pragma once

#include "rewrite/pass.hpp"

// These make graphs that only ONNX can hold.
namespace opfit::transforms {

// Wraps each convolution, pooling and resize in transposes, and lets the simplifier cancel them.
Pass compute_channels_first();

// Makes the main subgraph's inputs of rank 4 take [batch, channels, height, width].
Pass take_channels_first();

}  // namespace opfit::transforms
