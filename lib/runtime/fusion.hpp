#pragma once

#include "ops/call.hpp"

// Neighbours that a kernel can take in at no cost, with the same results. Each saves a pass over a tensor.
namespace opfit::runtime {

// For a PAD whose only reader can pad as it reads: the cells that it adds.
std::optional<ops::ImagePaddings> fusable_paddings(const ops::Call& pad);

struct FusedActivation {
  const Node* node;
  Activation activation;
};

// The RELU or the like that alone reads the node's output, if the node can clamp instead.
std::optional<FusedActivation> activation_after(const Node& node);

}  // namespace opfit::runtime
