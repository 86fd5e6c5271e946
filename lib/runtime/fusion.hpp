#pragma once

#include "ops/call.hpp"

// Operator fusion that leaves results unchanged. Each fusion saves a pass over a tensor.
namespace opfit::runtime {

// The paddings of a PAD, if its only consumer can apply them itself.
std::optional<ops::ImagePaddings> fusable_paddings(const ops::Call& pad);

struct FusedActivation {
  const Node* node;
  Activation activation;
};

// The clamping activation, such as RELU, that is the node's only consumer, if it can be fused into the node.
std::optional<FusedActivation> activation_after(const Node& node);

// By tensor id: whether the outputs depend on the tensor only through continuous float functions. If not, as before an
// ARG_MAX, it matters that equal values stay equal.
std::vector<bool> tensors_without_ties(const Graph& graph);

}  // namespace opfit::runtime
