#pragma once

#include <unordered_map>

#include "evaluate/verify.hpp"

// The values of the tensors inside a model.
namespace opfit {

using Trace = std::unordered_map<const Tensor*, Array>;

// Runs a subgraph once, and keeps those of its inputs and results that are wanted.
Trace trace(const Model& model, size_t subgraph, const std::vector<Array>& inputs, const Tensors& wanted,
            ops::RunSettings settings);

// Feeds a part of a model with the values that the whole computes for its inputs, and compares its outputs with the
// whole's. Tensors are paired by name.
Verification verify_part(const Model& whole, const Model& part, const VerifyOptions& options);

}  // namespace opfit
