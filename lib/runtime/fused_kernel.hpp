// Kernels that compute several nodes at once. Each is found from its last node, once all of them are planned.
#pragma once

#include "ops/planner.hpp"

namespace opfit::runtime {

struct FusedKernel {
  std::vector<const ops::Call*> absorbed;  // the nodes before the last, whose outputs nothing else reads
  std::vector<ops::Operand*> inputs;
  std::function<ops::Step(const ops::Call&, ops::Planner&)> prepare;
};

// The call that writes an operand. Null unless the call has static shapes and float32 data that is no variable, and
// the operand has just one reader.
using PrivateWriter = std::function<const ops::Call*(const ops::Operand&)>;

// These need an instruction set with vectors.
std::optional<FusedKernel> fuse_swish(const ops::Call& last, const PrivateWriter& writer);
std::optional<FusedKernel> fuse_attention(const ops::Call& last, const PrivateWriter& writer);

}  // namespace opfit::runtime
