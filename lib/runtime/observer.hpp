#pragma once

#include <functional>

#include "ops/call.hpp"

namespace opfit::runtime {

struct FinishedStep {
  const ops::Call& call;    // its outputs are valid until the observer returns
  std::string_view kernel;  // empty for an operator that has only one
  int64_t macs;
  bool is_constant = false;  // computed once, while planning
};

// Called for the constant nodes when a run begins, and then after each other node.
using Observer = std::function<void(const FinishedStep&)>;

// Told the arguments whenever an operator runs a subgraph.
using CallObserver = std::function<void(const Graph& callee, std::span<const ops::Operand* const> arguments)>;

}  // namespace opfit::runtime
