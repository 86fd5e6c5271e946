#pragma once

#include "rewrite/pass.hpp"

// These make graphs that only ONNX can hold, so no other pass may follow them. Their rewrites are not logged, since
// they are many and tell the user nothing.
namespace opfit::transforms {

// Wraps each convolution, pooling and resize in transposes, and lets the simplifier cancel them.
void compute_channels_first(PassContext& context);

// Makes the main subgraph's inputs of rank 4 take [batch, channels, height, width].
void take_channels_first(PassContext& context);

}  // namespace opfit::transforms
