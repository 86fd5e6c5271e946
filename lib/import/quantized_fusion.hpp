#pragma once

#include "rewrite/pass.hpp"

// Turns the float operators between an imported model's DEQUANTIZEs and QUANTIZEs into quantised ones.
namespace opfit::importer {

// Before the clean-up. Carries scales through the operators that move plain integers, and changes activations to int8,
// or to uint8 if the weights need TFLite's uint8 kernels.
void connect_scales(PassContext& context);

// Once the TRANSPOSEs have cancelled. What has no quantised kernel stays in float.
void fuse_quantized(PassContext& context);

}  // namespace opfit::importer
