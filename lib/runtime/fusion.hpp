// Fusion replaces several nodes with one kernel. It runs once the actual shapes are known, and before any kernel is
// chosen, so it covers dynamic models too.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>

#include "ops/planner.hpp"

namespace opfit::runtime {

using Prepare = std::function<ops::Step(const ops::Call&, ops::Planner&)>;

// A node, or several that are fused.
struct Stage {
  ops::Call call;
  bool is_dynamic = false;
  Prepare prepare;                   // empty for the operator's own kernel
  std::shared_ptr<const Node> node;  // if the call's is not one of the graph
  size_t uses_of_input = 1;          // how many of the graph's nodes read each input that is computed
};

struct Fusion {
  std::vector<const Stage*> absorbed;  // those before the last
  Stage result;                        // takes the place of the last
};

// The stage that writes an operand. Null unless it has static shapes, touches no variable, and has just one reader.
using PrivateWriter = std::function<const Stage*(const ops::Operand&)>;

// A rule looks back from the last stage of what it fuses.
std::optional<Fusion> fuse_attention(const Stage& last, const PrivateWriter& writer);
std::optional<Fusion> fuse_normalization(const Stage& last, const PrivateWriter& writer);
std::optional<Fusion> fuse_bottleneck(const Stage& last, const PrivateWriter& writer, kernels::Isa isa);

// Whether it is one operator on float32 data. Its other operands may be int32 constants.
bool is_plain_float(const Stage* stage);

void fuse(std::list<Stage>& stages, kernels::Isa isa);

// By tensor id: whether the outputs depend on the tensor only through continuous float functions. If not, as before an
// ARG_MAX, it matters that equal values stay equal.
std::vector<bool> tensors_without_ties(const Graph& graph);

}  // namespace opfit::runtime
