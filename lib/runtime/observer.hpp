#pragma once

#include <functional>

#include "ops/call.hpp"

namespace opfit::runtime {

struct FinishedStep {
  const ops::Call& call;    // its outputs are valid until the observer returns
  std::string_view kernel;  // empty for an operator that has only one
  int64_t macs;
};

// Told of each step as it ends. Nodes that were computed once, while planning, are not steps.
using Observer = std::function<void(const FinishedStep&)>;

}  // namespace opfit::runtime
