#pragma once

#include "ir/model.hpp"

namespace opfit {

// Checks what the reader guarantees and every pass must keep: nodes come after their inputs' producers, producers and
// uses match the nodes, and nothing refers to a retired tensor or to one of another graph. Throws an Error if not.
void check_invariants(const Model& model);

}  // namespace opfit
