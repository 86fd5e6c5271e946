#pragma once

#include "targets/target.hpp"

namespace opfit::targets::gpu {

// Those observed on LiteRT's accelerator.
std::vector<Rule> accelerator_rules();
// Those read from the source of TensorFlow Lite's OpenCL delegate.
std::vector<Rule> opencl_rules();

// Whether the node is a DEQUANTIZE of float16 weights that the accelerator reads itself.
bool expands_half_weights(const Node& node);
// Whether the tensor is a constant, or the result of such a DEQUANTIZE.
bool is_fixed(const Tensor* x);
// The node that computes `x`, looking through RESHAPE. Null for an input or a constant.
const Node* source_of(const Tensor* x);

// The highest version of the operator that the OpenCL delegate takes.
int max_opencl_version(Op op);
// Why the OpenCL delegate leaves the node on the CPU, whatever its neighbours. Nothing if it may claim the node.
Finding declined_by_opencl(const Node& node);
// The same for the operators that it takes only beside certain others.
Finding declined_for_neighbours(const Node& node);

}  // namespace opfit::targets::gpu
